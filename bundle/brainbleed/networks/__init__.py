"""Networks and their blocks. Each can be used alone in any MONAI config."""

from brainbleed.networks.blocks import CSRBlock, LocalExcitation, SpatialAttention
from brainbleed.networks.build import build_network
from brainbleed.networks.csr_sam import CSRSAMUNet, MultiTaskCSRSAM
from brainbleed.networks.graph import GATLayer, GCNLayer, GraphSAGELayer, SCGBlock, SelfConstructingGraph, graph_loss
from brainbleed.networks.scg_gcn import SCGGCN

__all__ = [
    "SCGGCN",
    "CSRBlock",
    "CSRSAMUNet",
    "GATLayer",
    "GCNLayer",
    "GraphSAGELayer",
    "LocalExcitation",
    "MultiTaskCSRSAM",
    "SCGBlock",
    "SelfConstructingGraph",
    "SpatialAttention",
    "build_network",
    "graph_loss",
]

"""Networks and their blocks. Each can be used alone in any MONAI config."""

from brainbleed.networks.blocks import CSRBlock, SpatialAttention
from brainbleed.networks.build import build_network
from brainbleed.networks.csr_sam import CSRSAMUNet

__all__ = ["CSRBlock", "CSRSAMUNet", "SpatialAttention", "build_network"]

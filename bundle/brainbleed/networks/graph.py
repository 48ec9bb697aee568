"""The self-constructing graph (SCG) and the layers that pass messages on it.

Equation numbers are those of "A Graphical Approach for Brain Haemorrhage Segmentation". Graph layers take node features
(batch, nodes, features) and a dense weighted adjacency (batch, nodes, nodes).
"""

import torch
from torch import nn
from torch.nn import functional as F


class SelfConstructingGraph(nn.Module):
    """Makes a graph from a feature map: each ``node_size`` x ``node_size`` patch is a node, row by row.

    In training the embedding is sampled (equation 4), and ``kl_loss`` (5) and ``diagonal_loss`` (6) hold the last
    pass's losses; :func:`graph_loss` collects them. In eval mode it is deterministic.
    """

    __jit_ignored_attributes__ = ["kl_loss", "diagonal_loss"]  # noqa: RUF012

    def __init__(self, in_channels: int, latent_channels: int = 16, node_size: int = 1, epsilon: float = 1e-7) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.pool = nn.AvgPool2d(node_size)
        self.mean = nn.Conv2d(in_channels, latent_channels, 3, padding=1)
        self.log_sigma = nn.Conv2d(in_channels, latent_channels, 1)
        self.kl_loss = self.diagonal_loss = torch.zeros(())

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The nodes' features and the enhanced adjacency."""
        pooled = self.pool(x)
        mean = _to_nodes(self.mean(pooled)).float()
        if self.training:
            return _to_nodes(pooled), self._sample(mean, _to_nodes(self.log_sigma(pooled)).float())
        return _to_nodes(pooled), self._adjacency(mean)[0]

    def _adjacency(self, embedding: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The enhanced adjacency (equation 8), the plain one's diagonal, and the adaptive factor (7)."""
        adjacency = F.relu(embedding @ embedding.transpose(1, 2))
        diagonal = embedding.square().sum(2)
        gamma = torch.sqrt(1 + diagonal.shape[1] / (diagonal.sum(1, keepdim=True) + self.epsilon))
        return adjacency + _identity_like(adjacency) * (gamma * diagonal)[:, None], diagonal, gamma

    @torch.jit.unused
    def _sample(self, mean: torch.Tensor, log_sigma: torch.Tensor) -> torch.Tensor:
        # Sums over all pairs of nodes overflow half precision.
        with torch.autocast(mean.device.type, enabled=False):
            adjacency, diagonal, gamma = self._adjacency(mean + log_sigma.exp() * torch.randn_like(mean))
            self.kl_loss = -0.5 * (1 + 2 * log_sigma - mean.square() - (2 * log_sigma).exp()).mean()
            log_diagonal = torch.log(diagonal.clamp(0, 1) + self.epsilon)
            self.diagonal_loss = -(gamma * log_diagonal).sum(1).mean() / diagonal.shape[1] ** 2
        return adjacency

    def __getstate__(self) -> dict:
        # The losses are part of one pass's autograd graph, which cannot be copied.
        return super().__getstate__() | {"kl_loss": torch.zeros(()), "diagonal_loss": torch.zeros(())}


class GCNLayer(nn.Module):
    """Graph convolution, ``D^-1/2 (A + I) D^-1/2 X W`` (equations 9 and 10), without the activation."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias=False)

    def forward(self, nodes: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        looped = adjacency + _identity_like(adjacency)
        scale = looped.sum(2, keepdim=True).rsqrt()
        return (scale * looped * scale.transpose(1, 2)) @ self.linear(nodes)


class GraphSAGELayer(nn.Module):
    """A node's own features, plus the mean of its neighbors' weighted by their edges, each through its own weights."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.own, self.neighbors = (
            nn.Linear(in_features, out_features, bias=False),
            nn.Linear(in_features, out_features, bias=False),
        )

    def forward(self, nodes: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        edges = adjacency * (1 - _identity_like(adjacency))
        return self.own(nodes) + (edges / (edges.sum(2, keepdim=True) + 1e-6)) @ self.neighbors(nodes)


class GATLayer(nn.Module):
    """One head of graph attention. An edge's weight multiplies its attention, so that the graph still learns."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias=False)
        self.attention = nn.Linear(out_features, 2, bias=False)

    def forward(self, nodes: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        features = self.linear(nodes)
        scores = self.attention(features)
        logits = F.leaky_relu(scores[:, :, :1] + scores[:, :, 1:].transpose(1, 2), 0.2)
        return torch.softmax(logits + torch.log(adjacency + _identity_like(adjacency) + 1e-12), dim=2) @ features


GRAPH_LAYERS = {"gcn": GCNLayer, "sage": GraphSAGELayer, "gat": GATLayer}


class SCGBlock(nn.Module):
    """A self-constructing graph and one graph layer, from a feature map to a feature map of the same height and width.

    Args:
        in_channels: channels of the input.
        out_channels: channels of the output.
        node_size: the side of a node's patch, which divides height and width. Time grows with the nodes' square.
        latent_channels: the length of a node's embedding.
        layer: ``gcn``, ``sage`` or ``gat``.
    """

    def __init__(
        self, in_channels: int, out_channels: int, node_size: int = 1, latent_channels: int = 16, layer: str = "gcn"
    ) -> None:
        super().__init__()
        if layer not in GRAPH_LAYERS:
            raise ValueError(f"layer must be one of {', '.join(GRAPH_LAYERS)}, got {layer!r}")
        self.node_size = node_size
        self.graph = SelfConstructingGraph(in_channels, latent_channels, node_size)
        self.layer = GRAPH_LAYERS[layer](in_channels, out_channels)
        self.output = nn.Sequential(nn.BatchNorm2d(out_channels), nn.ReLU(), nn.Upsample(scale_factor=float(node_size)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        nodes, adjacency = self.graph(x)
        features = self.layer(nodes, adjacency).transpose(1, 2)
        return self.output(features.reshape(x.shape[0], -1, x.shape[2] // self.node_size, x.shape[3] // self.node_size))


def graph_losses(network: nn.Module) -> dict[str, torch.Tensor]:
    """The KL and diagonal losses of the last training pass, each summed over the network's graphs."""
    graphs = [module for module in network.modules() if isinstance(module, SelfConstructingGraph)]
    return {
        name: sum((getattr(graph, name) for graph in graphs), torch.zeros(())) for name in ("kl_loss", "diagonal_loss")
    }


def graph_loss(network: nn.Module) -> torch.Tensor:
    """The sum of :func:`graph_losses`, to add to a task's loss."""
    return sum(graph_losses(network).values(), torch.zeros(()))


def _to_nodes(x: torch.Tensor) -> torch.Tensor:
    return x.flatten(2).transpose(1, 2)


def _identity_like(adjacency: torch.Tensor) -> torch.Tensor:
    index = torch.arange(adjacency.shape[1], device=adjacency.device)
    return (index[:, None] == index).to(adjacency.dtype)

"""SCG-GCN: a CNN module, a graph on its deepest features, and an inference module that joins the two."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from brainbleed.networks.blocks import conv_unit, pixel_head, stem
from brainbleed.networks.graph import SCGBlock


class CNNModule(nn.Module):
    """Four VGG-like stages with three poolings, and a coarse map of blood from all of them: 14 convolutions.

    Nine are in the stages, four narrow each stage's features to ``side_channels``, and one fuses those into the map.
    """

    CONVS_PER_STAGE = (2, 2, 2, 3)

    def __init__(
        self, in_channels: int, channels: Sequence[int], side_channels: int, stem_stride: int, dropout: float
    ) -> None:
        super().__init__()
        if len(channels) != len(self.CONVS_PER_STAGE):
            raise ValueError(f"channels needs a width for each of the four stages, got {channels}")
        entries = [
            stem(in_channels, channels[0], stem_stride, negative_slope=0.0),
            *(
                nn.Sequential(nn.MaxPool2d(2), conv_unit(channels[n], channels[n + 1], negative_slope=0.0))
                for n in range(3)
            ),
        ]
        self.stages = nn.ModuleList(
            nn.Sequential(entry, *(conv_unit(width, width, negative_slope=0.0) for _ in range(count - 1)))
            for entry, width, count in zip(entries, channels, self.CONVS_PER_STAGE, strict=True)
        )
        self.sides = nn.ModuleList(
            nn.Sequential(conv_unit(width, side_channels, 1, negative_slope=0.0), nn.Dropout(dropout))
            for width in channels
        )
        self.fuse = pixel_head(side_channels * len(channels), 1, stem_stride)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The deepest features, and each stage's side features, the finest first."""
        sides = []
        for stage, side in zip(self.stages, self.sides):  # noqa: B905  TorchScript's zip has no strict.
            x = stage(x)
            sides.append(side(x))
        return x, sides

    def coarse_map(self, sides: list[torch.Tensor]) -> torch.Tensor:
        """The logit of blood that the CNN gives without the graph."""
        return self.fuse(torch.cat([F.interpolate(side, sides[0].shape[2:], mode="nearest") for side in sides], dim=1))


class SCGGCN(nn.Module):
    """The network of "A Graphical Approach for Brain Haemorrhage Segmentation", with its sizes as the defaults.

    ``forward`` maps (batch, in_channels, height, width) to logits (batch, out_channels, height, width); height and
    width are multiples of ``8 * stem_stride * node_size``. In training, the CNN module's coarse logit is one more
    channel, the last. :class:`brainbleed.losses.SCGLoss` takes it off again.

    Args:
        in_channels: channels of the input.
        out_channels: logits for each pixel.
        channels: the widths of the CNN module's four stages.
        side_channels: the width of the skips, the graph's output and the inference module.
        stem_stride: above 1, the network works at this fraction of the resolution and a pixel shuffle restores it.
        graph_layer: ``gcn``, ``sage``, ``gat``, or None for no graph.
        node_size: the side of a node's patch on the deepest feature map.
        latent_channels: the length of a node's embedding.
        dropout: on the skips and in the inference module.
        foreground_bias: the first logit's starting bias. A negative one suits a rare foreground.
    """

    has_coarse_map = True

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 1,
        channels: Sequence[int] = (64, 128, 256, 512),
        side_channels: int = 16,
        stem_stride: int = 1,
        graph_layer: str | None = "gcn",
        node_size: int = 2,
        latent_channels: int = 16,
        dropout: float = 0.6,
        foreground_bias: float = 0.0,
    ) -> None:
        super().__init__()
        self.size_multiple = 8 * stem_stride * node_size
        self.cnn = CNNModule(in_channels, channels, side_channels, stem_stride, dropout)
        self.gnn = (
            SCGBlock(channels[-1], side_channels, node_size, latent_channels, graph_layer) if graph_layer else None
        )
        self.inference = nn.ModuleList(
            nn.Sequential(
                conv_unit(side_channels * (2 if level or graph_layer else 1), side_channels, negative_slope=0.0),
                *((nn.Upsample(scale_factor=2.0), nn.Dropout(dropout)) if level < len(channels) - 1 else ()),
            )
            for level in range(len(channels))
        )
        self.head = pixel_head(side_channels, out_channels, stem_stride, foreground_bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        deepest, sides = self.cnn(x)
        features = sides[-1]
        if self.gnn is not None:
            features = torch.cat([self.gnn(deepest), features], dim=1)
        for level, block in enumerate(self.inference):
            features = block(features if level == 0 else torch.cat([features, sides[-1 - level]], dim=1))
        if self.training:
            return torch.cat([self.head(features), self.cnn.coarse_map(sides)], dim=1)
        return self.head(features)

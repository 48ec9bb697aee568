"""The spatial-attention CSR-UNet (CSR-SAM)."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from brainbleed.networks.blocks import CSRBlock, SpatialAttention, conv_unit, pixel_head, stem

PAPER_CHANNELS = (64, 128, 256, 512, 1024)


class DecoderLevel(nn.Module):
    """Upsamples, joins the skip after its own block, convolves, and applies attention."""

    def __init__(self, in_channels: int, out_channels: int, skip: nn.Module, convs: nn.Module, attention: nn.Module):
        super().__init__()
        self.narrow = nn.Conv2d(in_channels, out_channels, 1, bias=False)
        self.skip, self.convs, self.attention = skip, convs, attention

    def forward(self, x: torch.Tensor, skip_connection: torch.Tensor) -> torch.Tensor:
        upsampled = F.interpolate(self.narrow(x), scale_factor=2.0, mode="nearest")
        return self.attention(self.convs(torch.cat([upsampled, self.skip(skip_connection)], dim=1)))


class CSRSAMUNet(nn.Module):
    """A 2D U-Net with CSR blocks in the encoder and on the skips, and spatial attention in the decoder.

    The defaults give the paper's size. ``forward`` maps (batch, in_channels, height, width) to logits (batch,
    out_channels, height, width). Inside, it pads to a multiple of ``stem_stride * 2 ** (len(channels) - 1)``.

    Args:
        in_channels: channels of the input.
        out_channels: logits for each pixel.
        channels: the width of each level, the bottleneck last.
        stem_stride: above 1, the network works at this fraction of the resolution and a pixel shuffle restores it.
        skip_kernel_size: of the CSR blocks on the skips.
        skip_convs: convolutions in each of those blocks.
        decoder_convs: convolutions in each decoder level.
        attention_kernel_size: of the spatial attention.
        negative_slope: of the leaky ReLUs.
        pre_activation: use pre-activation residual units in the CSR blocks.
        squeeze_excitation: switch for the CSR blocks' channel weighting.
        residual: switch for the CSR blocks' shortcuts.
        spatial_attention: switch for the decoder's attention.
        foreground_bias: the first logit's starting bias. A negative one suits a rare foreground.
        excitation_window: if not 0, squeeze-excitation averages over this many of the bottleneck's pixels each way,
            and not over the whole image. A network that is trained on crops needs that.
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 2,
        channels: Sequence[int] = PAPER_CHANNELS,
        stem_stride: int = 1,
        skip_kernel_size: int = 3,
        skip_convs: int = 2,
        decoder_convs: int = 2,
        attention_kernel_size: int = 7,
        negative_slope: float = 0.001,
        pre_activation: bool = False,
        squeeze_excitation: bool = True,
        residual: bool = True,
        spatial_attention: bool = True,
        foreground_bias: float = 0.0,
        excitation_window: int = 0,
    ) -> None:
        super().__init__()
        if len(channels) < 2 or stem_stride < 1:
            raise ValueError(f"need two or more channels and a positive stem_stride, got {channels} and {stem_stride}")
        self.size_multiple = stem_stride * 2 ** (len(channels) - 1)
        unit = partial(conv_unit, negative_slope=negative_slope)
        csr = partial(
            CSRBlock,
            negative_slope=negative_slope,
            pre_activation=pre_activation,
            squeeze_excitation=squeeze_excitation,
            residual=residual,
            excitation_window=excitation_window,
        )
        cells = [2**level for level in reversed(range(len(channels)))]
        steps = list(zip(pairwise(channels), pairwise(cells), strict=True))
        self.stem = stem(in_channels, channels[0], stem_stride, negative_slope)
        self.encoder = nn.ModuleList(
            [csr(channels[0], channels[0], excitation_cell=cells[0])]
            + [nn.Sequential(nn.MaxPool2d(2), csr(*widths, excitation_cell=cell)) for widths, (_, cell) in steps]
        )
        self.decoder = nn.ModuleList(
            DecoderLevel(
                wide,
                narrow,
                skip=csr(narrow, narrow, skip_kernel_size, skip_convs, excitation_cell=cell),
                convs=nn.Sequential(
                    unit(2 * narrow, narrow), *(unit(narrow, narrow) for _ in range(decoder_convs - 1))
                ),
                attention=SpatialAttention(attention_kernel_size) if spatial_attention else nn.Identity(),
            )
            for (narrow, wide), (cell, _) in reversed(steps)
        )
        self.head = pixel_head(channels[0], out_channels, stem_stride, foreground_bias)

    def encode(self, x: torch.Tensor) -> list[torch.Tensor]:
        """The features of each level, the bottleneck last."""
        if not torch.jit.is_tracing() and (x.shape[2] % self.size_multiple or x.shape[3] % self.size_multiple):
            raise ValueError(f"pad the image to a multiple of {self.size_multiple}, got {x.shape[2]} x {x.shape[3]}")
        levels = []
        x = self.stem(x)
        for level in self.encoder:
            x = level(x)
            levels.append(x)
        return levels

    def decoder_stages(self, levels: list[torch.Tensor]) -> list[torch.Tensor]:
        """The features after each decoder level, the finest last."""
        stages = levels[-1:]
        for index, level in enumerate(self.decoder):
            stages.append(level(stages[-1], levels[-2 - index]))
        return stages[1:]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        height, width, multiple = x.shape[2], x.shape[3], self.size_multiple
        below, right = (multiple - height % multiple) % multiple, (multiple - width % multiple) % multiple
        if not torch.jit.is_tracing() and below + right == 0:
            return self.head(self.decoder_stages(self.encode(x))[-1])
        padded = F.pad(x, (0, right, 0, below), mode="replicate")
        return self.head(self.decoder_stages(self.encode(padded))[-1])[:, :, :height, :width]


class MultiTaskCSRSAM(CSRSAMUNet):
    """CSR-SAM with the paper's heads: a two-way softmax branch on each decoder level, and a class for the slice.

    ``forward`` gives (batch, 1 + num_classes, height, width): the finest branch's log odds of blood, and then the
    class logits, the same at every pixel. In training, the other branches' log odds follow as further channels, for
    :class:`brainbleed.losses.MultiTaskLoss`. ``options`` are those of :class:`CSRSAMUNet`.
    """

    def __init__(
        self,
        channels: Sequence[int] = PAPER_CHANNELS,
        num_classes: int = 2,
        pre_activation: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(out_channels=2, channels=channels, pre_activation=pre_activation, **options)
        self.num_classes = num_classes
        self.branches = nn.ModuleList(nn.Conv2d(width, 2, 1) for width in reversed(channels[1:-1]))
        # The maximum, since a mean over the slice would thin out a small bleed.
        layers = nn.Linear(channels[-1], channels[0]), nn.LeakyReLU(0.001), nn.Linear(channels[0], num_classes)
        self.class_head = nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten(), *layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = self.encode(x)
        stages = self.decoder_stages(levels)
        classes = self.class_head(levels[-1])[:, :, None, None].expand(-1, -1, x.shape[2], x.shape[3])
        outputs = [_log_odds(self.head(stages[-1])), classes]
        if self.training:
            for index, branch in enumerate(self.branches):
                outputs.append(F.interpolate(_log_odds(branch(stages[index])), x.shape[2:], mode="bilinear"))
        return torch.cat(outputs, dim=1)

    def segment_and_classify(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The log odds of blood (batch, 1, height, width), and the class logits (batch, num_classes)."""
        output = self(x)
        return output[:, :1], output[:, 1 : 1 + self.num_classes, 0, 0]


def _log_odds(logits: torch.Tensor) -> torch.Tensor:
    """Of a softmax over blood, which is first, and background."""
    return logits[:, :1] - logits[:, 1:]

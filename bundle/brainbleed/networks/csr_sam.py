"""The spatial-attention CSR-UNet (CSR-SAM)."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

from brainbleed.networks.blocks import CSRBlock, SpatialAttention, conv_unit, pixel_head, stem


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
    out_channels, height, width); height and width are multiples of ``stem_stride * 2 ** (len(channels) - 1)``.

    Args:
        in_channels: channels of the input.
        out_channels: logits for each pixel.
        channels: the width of each level, the bottleneck last.
        stem_stride: above 1, the network works at this fraction of the resolution and a pixel shuffle restores it.
        num_classes: outputs of the classification head, which :meth:`segment_and_classify` runs; 0 for no head.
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
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 2,
        channels: Sequence[int] = (64, 128, 256, 512, 1024),
        stem_stride: int = 1,
        num_classes: int = 0,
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
        )
        self.stem = stem(in_channels, channels[0], stem_stride, negative_slope)
        self.encoder = nn.ModuleList(
            [csr(channels[0], channels[0])]
            + [nn.Sequential(nn.MaxPool2d(2), csr(narrow, wide)) for narrow, wide in pairwise(channels)]
        )
        self.decoder = nn.ModuleList(
            DecoderLevel(
                wide,
                narrow,
                skip=csr(narrow, narrow, skip_kernel_size, skip_convs),
                convs=nn.Sequential(
                    unit(2 * narrow, narrow), *(unit(narrow, narrow) for _ in range(decoder_convs - 1))
                ),
                attention=SpatialAttention(attention_kernel_size) if spatial_attention else nn.Identity(),
            )
            for wide, narrow in pairwise(reversed(channels))
        )
        self.head = pixel_head(channels[0], out_channels, stem_stride, foreground_bias)
        self.classifier: nn.Module | None = None
        if num_classes:
            self.classifier = nn.Sequential(
                nn.AdaptiveAvgPool2d(1),
                nn.Flatten(),
                nn.Linear(channels[-1], channels[0]),
                nn.LeakyReLU(negative_slope),
                nn.Linear(channels[0], num_classes),
            )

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

    def decode(self, levels: list[torch.Tensor]) -> torch.Tensor:
        x = levels[-1]
        for index, level in enumerate(self.decoder):
            x = level(x, levels[-2 - index])
        return self.head(x)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.decode(self.encode(x))

    def segment_and_classify(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The pixels' logits, and the classification head's (batch, num_classes)."""
        if self.classifier is None:
            raise ValueError("this network has no classification head: build it with num_classes")
        levels = self.encode(x)
        return self.decode(levels), self.classifier(levels[-1])

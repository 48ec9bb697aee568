"""Convolutional blocks, among them those of the spatial-attention CSR-UNet.

All take and return (batch, channels, height, width).
"""

import torch
from monai.networks.blocks import ChannelSELayer
from monai.networks.utils import pixelshuffle
from torch import nn
from torch.nn import functional as F


def conv_unit(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    negative_slope: float = 0.001,
    pre_activation: bool = False,
) -> nn.Sequential:
    """Convolution, batch norm and leaky ReLU; with ``pre_activation`` the convolution comes last."""
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False)
    activation = nn.LeakyReLU(negative_slope, inplace=True)
    if pre_activation:
        return nn.Sequential(nn.BatchNorm2d(in_channels), activation, conv)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), activation)


def stem(in_channels: int, out_channels: int, stride: int, negative_slope: float) -> nn.Sequential:
    """A network's first convolution, which divides height and width by ``stride``."""
    conv = nn.Conv2d(in_channels, out_channels, stride + 2, stride, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.LeakyReLU(negative_slope, inplace=True))


class _PixelShuffle(nn.PixelShuffle):
    """Five times faster than torch's on channels-last features, and its output has each channel in one piece."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return pixelshuffle(input, 2, self.upscale_factor)


def pixel_head(in_channels: int, out_channels: int, stride: int, first_bias: float = 0.0) -> nn.Sequential:
    """Logits at ``stride`` times the height and width. The first starts at ``first_bias``."""
    logits = nn.Conv2d(in_channels, out_channels * stride**2, 1)
    nn.init.constant_(logits.get_parameter("bias")[: stride**2], first_bias)
    return nn.Sequential(logits, _PixelShuffle(stride))


class LocalExcitation(ChannelSELayer):
    """Squeeze-excitation over a sliding window of ``window`` x ``window`` cells, each ``cell`` pixels wide.

    A mean over the whole image differs between a training crop and a slice. One over a window does not.
    """

    def __init__(self, channels: int, reduction: int, cell: int, window: int) -> None:
        super().__init__(2, channels, reduction, acti_type_1="leakyrelu")
        if window % 2 == 0:
            raise ValueError(f"the excitation's window must be odd, got {window}")
        self.cell = cell
        self.avg_pool = nn.Sequential(nn.AvgPool2d(cell), nn.AvgPool2d(window, 1, window // 2, count_include_pad=False))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights = self.fc(self.avg_pool(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return x * F.interpolate(weights, scale_factor=float(self.cell), mode="nearest")


class CSRBlock(nn.Module):
    """Convolution, squeeze-excitation and a residual path: ``SE(convolutions(x)) + shortcut(x)``.

    Args:
        in_channels: channels of the input.
        out_channels: channels of the output. If they differ, the shortcut is a 1 x 1 convolution with batch norm.
        kernel_size: of the convolutions; odd.
        num_convs: how many convolutions.
        reduction: by how much squeeze-excitation narrows the channels.
        negative_slope: of the leaky ReLU.
        pre_activation: put batch norm and activation before each convolution.
        squeeze_excitation: switch the channel weighting on.
        residual: switch the shortcut on.
        excitation_window: if not 0, the ``window`` of a :class:`LocalExcitation`, in place of the whole image.
        excitation_cell: its ``cell``, which must divide the height and the width.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        num_convs: int = 2,
        reduction: int = 4,
        negative_slope: float = 0.001,
        pre_activation: bool = False,
        squeeze_excitation: bool = True,
        residual: bool = True,
        excitation_window: int = 0,
        excitation_cell: int = 1,
    ) -> None:
        super().__init__()
        if kernel_size % 2 == 0 or num_convs < 1:
            raise ValueError(f"kernel_size must be odd and num_convs positive, got {kernel_size} and {num_convs}")
        inputs = [in_channels] + [out_channels] * (num_convs - 1)
        self.convs = nn.Sequential(
            *(conv_unit(width, out_channels, kernel_size, negative_slope, pre_activation) for width in inputs)
        )
        self.excitation: nn.Module = nn.Identity()
        reduction = min(reduction, out_channels)
        if squeeze_excitation and excitation_window:
            self.excitation = LocalExcitation(out_channels, reduction, excitation_cell, excitation_window)
        elif squeeze_excitation:
            self.excitation = ChannelSELayer(2, out_channels, reduction, acti_type_1="leakyrelu")
        self.shortcut: nn.Module | None = nn.Identity() if residual else None
        if residual and in_channels != out_channels:
            self.shortcut = nn.Sequential(
                nn.Conv2d(in_channels, out_channels, 1, bias=False), nn.BatchNorm2d(out_channels)
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = self.excitation(self.convs(x))
        if self.shortcut is not None:
            features = features + self.shortcut(x)
        return features


class SpatialAttention(nn.Module):
    """Weights each pixel by ``sigmoid(conv([max over channels, mean over channels]))``."""

    def __init__(self, kernel_size: int = 7) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise ValueError(f"kernel_size must be odd, got {kernel_size}")
        self.conv = nn.Conv2d(2, 1, kernel_size, padding=kernel_size // 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        descriptors = torch.cat([x.max(1, keepdim=True)[0], x.mean(1, keepdim=True)], dim=1)
        return x * torch.sigmoid(self.conv(descriptors))

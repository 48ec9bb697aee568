"""Random fields for the augmentations."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F


def smooth_field(
    rng: np.random.RandomState, shape: tuple[int, ...], scale_px: float, kinship: float = 0.8
) -> np.ndarray:
    """Unit noise (slabs, rows, columns) that varies over ``scale_px``, with correlation ``kinship`` between slabs."""
    knots = [max(round(side / scale_px), 1) + 1 for side in shape[1:]]
    coarse = kinship**0.5 * rng.standard_normal(knots) + (1 - kinship) ** 0.5 * rng.standard_normal((shape[0], *knots))
    return _cubic_upsampling(knots[0], shape[1]).T @ coarse.astype(np.float32) @ _cubic_upsampling(knots[1], shape[2])


@cache
def _cubic_upsampling(knots: int, size: int) -> np.ndarray:
    """As a matrix (knots, size), which is much faster to apply than to interpolate each field."""
    return F.interpolate(torch.eye(knots)[None, None], (knots, size), mode="bicubic")[0, 0].numpy()


def ct_noise(rng: np.random.RandomState, shape: tuple[int, ...]) -> np.ndarray:
    """Unit noise (slabs, rows, columns) with the grain of a random reconstruction kernel."""
    slabs, rows, columns = shape
    sheet = _noise_sheet(rng.randint(3, 10) / 10, max(shape))
    corners = rng.randint(0, len(sheet) - max(shape), (slabs, 2))
    return np.stack([sheet[row : row + rows, column : column + columns] for row, column in corners])


@cache
def _noise_sheet(grain: float, size: int) -> np.ndarray:
    """To cut pieces of up to ``size`` from, which is much faster than to draw each."""
    white = np.random.default_rng(0).standard_normal((size + 512,) * 2, np.float32)
    noise = ndimage.gaussian_filter(white, grain, truncate=2)
    return noise / noise.std()

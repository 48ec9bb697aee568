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
    """Unit noise with the grain of a random reconstruction kernel."""
    grain = rng.uniform(0.3, 0.9)
    noise = ndimage.gaussian_filter(rng.standard_normal(shape).astype(np.float32), (0, grain, grain), truncate=2)
    return noise / noise.std()

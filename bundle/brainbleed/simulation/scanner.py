"""Turns a simulated head's HU into slabs, as a scanner would give them."""

import numpy as np
import torch
from monai.networks.layers import gaussian_1d, separable_filtering
from torch import Tensor
from torch.nn import functional as F

from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.space import LAYERS, Space, middle_layers, step


def to_slabs(volume: Tensor, is_thin: bool) -> Tensor:
    """The mean of each slab's layers, or only its middle one, as where thin slices lie far apart."""
    return middle_layers(volume) if is_thin else volume.unflatten(-3, (-1, LAYERS)).mean(-3)


def scan(head: Cranium, draw: Draws, hu: Tensor, is_thin: bool) -> Tensor:
    space = head.space
    if (rim := draw["hardening"]).chance():
        hu = hu + rim("hu") * (-head.skull.clamp(min=0) / rim("reach_mm")).exp() * (1 + 0.3 * space.field(30))
    slabs = _blur(to_slabs(hu + draw("drift_hu") * space.field(60), is_thin), draw("blur_pixels"))
    if draw.chance("sharpening_chance"):
        slabs = slabs + draw("sharpening") * (slabs.clamp(-100, 200) - _blur(slabs.clamp(-100, 200), 1.0))
    base = step(-middle_layers(space.at[0]) - 12, 6)
    knots = space.noise(1, len(slabs), round(draw("streaks_across")), round(draw("streaks_along")))
    streaks = F.interpolate(
        knots if draw.chance("level_streaks_chance") else knots.mT, slabs.shape[1:], mode="bicubic"
    )[0]
    noise = grain(space, draw, slabs.shape)
    noise_hu = draw("strong_noise_hu" if draw.chance("strong_noise_chance") else "noise_hu")
    slabs = slabs + base * draw("streak_hu") * streaks + noise * noise_hu * (1 + 0.4 * base)
    return slabs + _metal(head, draw["metal"]) if draw["metal"].chance() else slabs


def grain(space: Space, draw: Draws, shape: torch.Size) -> Tensor:
    """Noise with a spread of 1."""
    noise = _blur(space.noise(*shape), draw("grain_pixels"))
    return noise / noise.std()


def _metal(head: Cranium, draw: Draws) -> Tensor:
    """A clip or a coil, with its star of streaks."""
    rng, offsets = draw.rng, middle_layers(head.space.offsets(head.space.site(draw.choice("sites"))))
    radius, angle = offsets[1].hypot(offsets[2]), offsets[1].atan2(offsets[2])
    rays = [
        float(rng.normal()) * (2 * int(k) * angle + rng.uniform(0, 2 * np.pi)).cos() for k in rng.integers(1, 16, 7)
    ]
    star = draw("streak_hu") * torch.stack(rays).sum(0) * 5 / (10 + radius)
    return step(draw("height_mm") / 2 - offsets[0].abs(), 1) * (star + 3000 * step(draw("radius_mm") - radius))


def _blur(planes: Tensor, sigma: float) -> Tensor:
    kernel = gaussian_1d(torch.tensor(sigma), truncated=2.5, approx="sampled", normalize=True).to(planes.device)
    return separable_filtering(planes[None], [kernel, kernel], "replicate")[0]

"""Where each voxel of a simulated scan lies in its atlas, and the shapes that are drawn there."""

from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from brainbleed.simulation.atlas import Atlas
from brainbleed.simulation.draws import Draws

LAYERS = 4  # A slab is the mean of this many thin ones, which gives it partial volume.


def step(x: Tensor, width: float = 0.4) -> Tensor:
    """A soft step from 0 to 1 where ``x`` passes 0."""
    return (x / width).clamp_(-16, 16).sigmoid_()  # The far tail's tiny numbers would be slow to compute with.


class Space:
    """A head's pose under the scanner. Arrays are (layers, rows, columns), and ``at`` is millimeters in the atlas.

    Args:
        atlas: the head.
        pose: the numbers of its size and turn.
        shape: slabs, rows and columns.
        pixel_mm: the size of a pixel.
        focus: a place in the atlas that the middle slab is near; by default its center.
        device: where the arrays are.
    """

    def __init__(
        self,
        atlas: Atlas,
        pose: Draws,
        shape: tuple[int, int, int],
        pixel_mm: float,
        focus: np.ndarray | None,
        device: Any,
    ) -> None:
        self.atlas, self.rng, self.device, self.pixel_mm = atlas, pose.rng, torch.device(device), pixel_mm
        self.shape = (shape[0] * LAYERS, *shape[1:])
        self.slab_mm = pose("thick_slab_mm" if pose.chance("thick_chance") else "slab_mm")
        self.is_infant, self.is_mirrored = pose.chance("infant_chance"), pose.sign() < 0
        self.shrinkage = pose("infant_shrinkage" if self.is_infant else "shrinkage")
        angles = [pose("turned_yaw" if pose.chance("turned_chance") else "yaw"), pose("roll"), pose("pitch")]
        zoom = self.shrinkage * np.exp([pose("stretch") for _ in range(3)]) * [1, 1.03, 0.98 - 1.96 * self.is_mirrored]
        matrix = zoom[:, None] * Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        origin = np.array([pose("shift_mm") + at for at in (-2, -5, 0)])
        if focus is not None:
            origin += matrix[:, 0] * (np.linalg.solve(matrix, focus - origin)[0] + pose("focus_error_mm"))
        self._spacing = np.array([self.slab_mm / LAYERS, pixel_mm, pixel_mm])
        axes = [self.tensor((np.arange(n) - (n - 1) / 2) * mm) for n, mm in zip(self.shape, self._spacing, strict=True)]
        up, down, across = axes[0][:, None, None], axes[1][:, None], axes[2]
        rows = zip(matrix.tolist(), origin.tolist(), strict=True)
        self.at = torch.stack(
            [(a * up + b * down + at) + c * across + pose("warp_mm") * self.field(50) for (a, b, c), at in rows]
        )

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(np.asarray(values), dtype=torch.float32, device=self.device)

    def noise(self, *shape: int) -> Tensor:
        """From the one seeded generator, so that a head is the same on any device."""
        return self.tensor(self.rng.standard_normal(shape, np.float32))

    def field(self, scale_mm: float) -> Tensor:
        """Smooth noise with a spread near 1."""
        knots = [int(size * mm / scale_mm) + 2 for size, mm in zip(self.shape, self._spacing, strict=True)]
        layers, rows, columns = (_upsampling(n, size, self.device) for n, size in zip(knots, self.shape, strict=True))
        return rows.T @ (layers.T @ self.noise(*knots).flatten(1) * 1.9).unflatten(1, knots[1:]) @ columns

    def site(self, name: str) -> np.ndarray:
        return self.rng.choice(self.atlas.sites[name])

    def offsets(self, center: np.ndarray) -> Tensor:
        return self.at - self.tensor(center)[:, None, None, None]

    def reach(self, center: np.ndarray, radius: float, stretch: float = 0.2) -> Tensor:
        """The distance from ``center``, in units of a random ellipsoid of about that radius."""
        axes = np.exp(self.rng.normal(0, stretch, (3, 1))) * Rotation.random(None, self.rng).as_matrix() / radius
        scaled = torch.addmm(self.tensor(-axes @ center)[:, None], self.tensor(axes), self.at.flatten(1))
        return scaled.square_().sum(0).sqrt_().view(self.shape)

    def blob(self, center: np.ndarray, radius: float, raggedness: float = 0.0, stretch: float = 0.2) -> Tensor:
        """About how many millimeters inside a lumpy ellipsoid each voxel lies."""
        inside = 1 - self.reach(center, radius, stretch)
        return radius * (inside + raggedness * self.field(max(radius / 2, 5)) if raggedness else inside)

    def box(self, at: Tensor) -> tuple[slice, ...]:
        """The part of an atlas's fields that reading at these places needs."""
        low, high = (torch.stack(self.indices(bound)).cpu().numpy() for bound in at.flatten(1).aminmax(dim=1))
        shape = np.array(self.atlas.fixed.shape[1:])
        first = np.clip(low, 0, shape - 2).astype(int)
        return tuple(map(slice, first, np.clip(high + 2, first + 2, shape).astype(int)))

    def indices(self, at: Tensor) -> list[Tensor]:
        return [at[k] / self.atlas.spacing[k] + self.atlas.center[k] for k in range(3)]

    def read(self, part: Tensor, box: tuple[slice, ...], at: Tensor, mode: str = "bilinear") -> Tensor:
        """The values of ``part`` (channels, ...), which is ``box`` of the atlas, at some places."""
        indices = self.indices(at)
        grid = [(indices[k] + (0.5 - box[k].start)) * (2 / part.shape[k + 1]) - 1 for k in (2, 1, 0)]
        volume = part.to(self.device).float()[None]
        return F.grid_sample(volume, torch.stack(grid, -1)[None], mode, "border", align_corners=False)[0]


def middle_layers(volume: Tensor) -> Tensor:
    return volume[..., LAYERS // 2 :: LAYERS, :, :]


@cache
def _upsampling(knots: int, size: int, device: torch.device) -> Tensor:
    """Smooth interpolation as a matrix (knots, size), which is much faster to apply than to interpolate a volume."""
    doubled = F.interpolate(torch.eye(knots)[None], scale_factor=2, mode="linear")
    return F.interpolate(doubled, size, mode="linear")[0].to(device)

"""Changes to a real head that add no blood and take none away, so a model's finding should stay as it was."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit

from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU, Scan, to_hounsfield
from brainbleed.quality.survey import Survey

INFANT_SCALE, RESCAN_PIXEL_MM = 0.75, 0.6


class Alterer:
    """Alters an axial scan. What is painted goes on the side that has less of ``blood``."""

    def __init__(self, scan: Scan, blood: np.ndarray, seed: int = 0) -> None:
        self.scan, self.hu, self.rng = scan, scan.hu.astype(np.float32), np.random.default_rng(seed)
        survey = Survey(scan)
        brain = survey.grid.to_patient(np.argwhere(survey.cavity))
        self.center, self.half_width = brain.mean(0), float(np.ptp(brain[:, 0]) / 2)
        self.cavity = survey.grid.values_at(
            survey.cavity, scan.grid.to_patient(*np.indices(scan.hu.shape).reshape(3, -1))
        )
        self.cavity = self.cavity.reshape(scan.hu.shape)
        bleed = scan.grid.to_patient(*np.nonzero(blood))
        self.side = -1.0 if len(bleed) and bleed[:, 0].mean() > self.center[0] else 1.0

    def _offsets(self, outward: float, back_mm: float, up_mm: float) -> list[np.ndarray]:
        """Each voxel's LPS millimeters from a point that lies ``outward`` half widths to the side."""
        grid = self.scan.grid
        origins = grid.origins - self.center - [self.side * outward * self.half_width, back_mm, up_mm]
        slices, rows, columns = np.indices(grid.shape, sparse=True)
        return [
            (origins[slices, k] + rows * grid.row_step[k] + columns * grid.column_step[k]).astype(np.float32)
            for k in range(3)
        ]

    def _ball(self, outward: float, back_mm: float, up_mm: float, radius_mm: float) -> np.ndarray:
        x, y, z = self._offsets(outward, back_mm, up_mm)
        return expit(radius_mm - np.sqrt(x**2 + y**2 + z**2) + 3 * np.sin(y / 7) * np.sin(z / 9))

    def _noise(self, spread_hu: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(self.rng.standard_normal(self.hu.shape, np.float32), (0, 0.7, 0.7))
        return spread_hu * noise / noise.std()

    def _with(self, hu: np.ndarray) -> Scan:
        return replace(self.scan, hu=to_hounsfield(hu))

    def _painted(self, share: np.ndarray, hu: float) -> Scan:
        return self._with(self.hu + share * (hu + self._noise(2.5) - self.hu))

    def _moved(self, matrix: np.ndarray) -> Scan:
        """The head's voxels under other coordinates."""
        grid = self.scan.grid
        thickness = None if grid.thickness is None else grid.thickness * np.cbrt(np.linalg.det(matrix))
        moved = SliceGrid(
            grid.shape, grid.origins @ matrix.T, matrix @ grid.row_step, matrix @ grid.column_step, thickness
        )
        return replace(self.scan, grid=moved)

    def old_infarct(self) -> Scan:
        return self._painted(self._ball(0.8, 0, 15, 34) * self.cavity * (self.hu < 55), 11)

    def craniectomy(self) -> Scan:
        bone = ndimage.maximum_filter(self.hu > 150, (1, 5, 5))
        return self._painted(self._ball(1.05, 0, 20, 45) * bone, 35)

    def clip(self) -> Scan:
        x, y, z = self._offsets(0.4, -20, -10)
        radius, angle = np.hypot(x, y), np.arctan2(y, x)
        star = sum(self.rng.normal() * np.cos(2 * k * angle + self.rng.uniform(0, 7)) for k in (2, 3, 5, 8, 11, 13))
        return self._with(self.hu + expit(5 - np.abs(z)) * (400 * star / (10 + radius) + 3000 * (radius < 2.5)))

    def gel_pillow(self) -> Scan:
        is_outside = ~np.stack([ndimage.binary_fill_holes(plane > -400) for plane in self.hu])
        return self._painted(self._ball(0.6, 100, 0, 55) * is_outside, 60)

    def turn(self) -> Scan:
        return self._moved(
            Rotation.from_rotvec(self.scan.grid.normal * self.rng.uniform(30, 90), degrees=True).as_matrix()
        )

    def noise(self) -> Scan:
        return self._with(self.hu + self._noise(10))

    def sharp_kernel(self) -> Scan:
        return self._with(2 * self.hu - ndimage.gaussian_filter(self.hu, (0, *0.6 / self.scan.grid.pixel_mm)))

    def smooth_kernel(self) -> Scan:
        return self._with(ndimage.gaussian_filter(self.hu, (0, *0.8 / self.scan.grid.pixel_mm)))

    def thick_slices(self) -> Scan:
        """Neighbors are averaged into slices of about 10 mm."""
        grid = self.scan.grid
        count = max(round(10 / grid.slice_mm), 1)
        groups = np.arange(len(self.hu) // count * count).reshape(-1, count)
        shifts = grid.pixel_shifts[groups] - grid.pixel_shifts[groups].mean(1, keepdims=True)
        planes = [
            ndimage.shift(self.hu[i], by, order=1, mode="nearest")
            for i, by in zip(groups.flat, shifts.reshape(-1, 2), strict=True)
        ]
        hu = to_hounsfield(np.reshape(planes, (*groups.shape, *grid.shape[1:])).mean(1))
        return replace(
            self.scan, hu=hu, grid=SliceGrid(hu.shape, grid.origins[groups].mean(1), grid.row_step, grid.column_step)
        )

    def infant_size(self) -> Scan:
        return self._moved(INFANT_SCALE * np.eye(3))


ALTERATIONS: dict[str, Callable[[Alterer], Scan]] = {
    name: method for name, method in vars(Alterer).items() if callable(method) and not name.startswith("_")
}


def rescanned(scan: Scan, turn: Rotation, shift_mm: np.ndarray) -> Scan:
    """The head turned about its center and moved, on level slices 5 mm apart that hold all of it."""
    source = ModelGrid(scan.grid, RESCAN_PIXEL_MM, 0)
    image, center = source.from_scan(scan.hu, AIR_HU), scan.grid.to_patient(*np.array(scan.hu.shape)[:, None] // 2)[0]
    steps = np.diag([RESCAN_PIXEL_MM, RESCAN_PIXEL_MM, 5])[::-1]
    shape = np.rint(np.array([200, 250, 220]) / steps.sum(1)).astype(int)
    grid = SliceGrid.from_steps(tuple(shape.tolist()), center - (shape - 1) / 2 @ steps, steps)
    places = turn.inv().apply(grid.to_patient(*np.indices(grid.shape).reshape(3, -1)) - center - shift_mm) + center
    hu = ndimage.map_coordinates(image, np.nan_to_num(source.indices(places), nan=-9).T, order=1, cval=AIR_HU)
    return Scan(to_hounsfield(hu.reshape(grid.shape)), grid)

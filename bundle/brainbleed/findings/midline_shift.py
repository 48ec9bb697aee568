"""How far the septum pellucidum lies from the skull's midline, where the falx is attached."""

from dataclasses import dataclass

import numpy as np

from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.midline import Midline

# The septum lies between the frontal horns, this far in front of the middle of the cavity.
SEPTUM_AHEAD_MM = (-5, 30)
NEAR_VENTRICLE_MM = 4
MIN_SEPTUM_MM = 10
MIN_VENTRICLE_SHARE = 0.3  # Of their area in the slab that has most. A speck above them has no septum.
DIRECTION_FROM_MM = 2  # A smaller shift is within the error of the measurement.


@dataclass(frozen=True)
class MidlineShift:
    """Each line is its two ends (2, 3), on the one slab where the shift is greatest."""

    to_left_mm: float
    falx_line: np.ndarray
    septum_line: np.ndarray

    @property
    def mm(self) -> float:
        return round(abs(self.to_left_mm), 1)

    @property
    def toward(self) -> str | None:
        return None if self.mm < DIRECTION_FROM_MM else "left" if self.to_left_mm > 0 else "right"


def measure_shift(anatomy: Anatomy, midline: Midline) -> MidlineShift | None:
    """None if no slab shows the septum."""
    up, divide = anatomy.grid.up, anatomy.divide
    front = np.cross(midline.left, up)
    front /= np.linalg.norm(front)
    ahead, heights = (divide - midline.center) @ front, divide @ up
    is_septum = (ahead > SEPTUM_AHEAD_MM[0]) & (ahead < SEPTUM_AHEAD_MM[1])
    is_septum[is_septum] = anatomy.distance_to(divide[is_septum], "lateral_ventricle") < NEAR_VENTRICLE_MM
    shifts, areas = [], anatomy.has("lateral_ventricle").sum((1, 2))
    for height in anatomy.grid.slab_heights[areas >= MIN_VENTRICLE_SHARE * areas.max()]:
        on_slab = np.abs(heights - height) < 0.01
        if (septum := on_slab & is_septum).sum() * anatomy.grid.pixel_mm >= MIN_SEPTUM_MM:
            to_left = float(np.median(midline.distance_to_left(divide[septum])))
            shifts.append((to_left, on_slab, septum))
    if not shifts:
        return None
    greatest = sorted(shifts, key=lambda shift: -abs(shift[0]))[:2]  # A true shift shows on more than one slab.
    to_left, (_, on_slab, septum) = float(np.mean([shift[0] for shift in greatest])), greatest[0]
    across = np.cross(up, front)
    across /= across @ midline.left

    def line(chosen: np.ndarray, offset_mm: float) -> np.ndarray:
        ends = divide[chosen][[ahead[chosen].argmin(), ahead[chosen].argmax()]]
        return ends + np.outer(offset_mm - midline.distance_to_left(ends), across)

    return MidlineShift(to_left, line(on_slab, 0), line(septum, to_left))

"""Chooses where a training crop lies: around blood, at one of the model's own mistakes, or anywhere in the head."""

from collections.abc import Callable, Mapping

import numpy as np

from brainbleed.training.mistakes import Mistakes
from brainbleed.transforms.sample import DEPTH, LABEL


class Places:
    """Draws (scan, slab, row, column) from ``count`` scans, whose planes ``open_scan`` gives."""

    def __init__(
        self,
        open_scan: Callable[[int], Mapping[str, np.ndarray]],
        count: int,
        blood_share: float,
        mistake_share: float,
        mistakes: Mistakes,
    ) -> None:
        self._open, self._mistakes, self.mistake_share = open_scan, mistakes, mistake_share
        self._slabs: list[tuple[int, int]] = []
        self._is_normal: list[bool] = []
        blood_weights: list[float] = []
        head_weights: list[float] = []
        for number in range(count):
            scan = open_scan(number)
            has_blood, has_brain = _above(scan[LABEL][0], 0.25).any((1, 2)), _above(scan[DEPTH][0], 0).any((1, 2))
            self._slabs += [(number, slab) for slab in range(scan[LABEL].shape[1])]
            self._is_normal.append(not has_blood.any())
            # A patient with many bloody slabs counts by the root of their number.
            blood_weights.extend(has_blood / np.sqrt(max(has_blood.sum(), 1)))
            head_weights.extend(np.where(has_brain, 1, 0.4) * (0.3 if has_blood.any() else 1))
        self.blood_share = blood_share if any(blood_weights) else 0
        self._blood_weights, self._head_weights = np.cumsum(blood_weights), np.cumsum(head_weights)

    def is_normal(self, scan: int) -> bool:
        return self._is_normal[scan]

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Mapping[str, np.ndarray], np.ndarray]:
        """A scan's planes, and a place in it."""
        draw = rng.random()
        if draw > 1 - self.mistake_share and len(remembered := self._mistakes.places()):
            place = remembered[rng.integers(len(remembered))].numpy()
            return self._open(place[0]), place
        on_blood = draw < self.blood_share
        weights = self._blood_weights if on_blood else self._head_weights
        number, slab = self._slabs[np.searchsorted(weights, rng.random() * weights[-1], side="right")]
        scan = self._open(number)
        allowed = _above(scan[LABEL][0, slab], 0.25) if on_blood else _above(scan[DEPTH][0, slab], 0)
        if not on_blood and (rng.random() < 0.25 or not allowed.any()):
            allowed = _above(scan["image"][0, slab], 0)
        candidates = np.flatnonzero(allowed) if allowed.any() else np.arange(allowed.size)
        center = np.array(np.unravel_index(rng.choice(candidates), allowed.shape))
        center += rng.integers(-size // 3, size // 3 + 1, 2) * on_blood
        return scan, np.array([number, slab, *center])


def _above(plane: np.ndarray, level: float) -> np.ndarray:
    """Positive float16 numbers are ordered as their bits are, which are much faster to compare."""
    return plane.view(np.int16) > np.float16(level).view(np.int16)

"""The anatomy that a network has found in a head."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.labels import REGIONS

FAR_MM = 999.0
MIN_LANDMARK_ML = 5


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Arrays are (slabs, rows, columns) on ``grid``. Places are LPS millimeters (n, 3).

    Args:
        grid: the model grid.
        region: an index into ``REGIONS``. Blood has that of the place where it lies.
        leftness: the logit of lying on the patient's left of the falx, wherever a mass has pushed that.
    """

    grid: ModelGrid
    region: np.ndarray
    leftness: np.ndarray
    _trees: dict[tuple[str, ...], KDTree] = field(default_factory=dict)

    @property
    def cavity(self) -> np.ndarray:
        return self.region > 0

    def has(self, *names: str) -> np.ndarray:
        return np.isin(REGIONS, names)[self.region]

    def volume_ml(self, *names: str) -> float:
        return float(np.count_nonzero(self.has(*names), axis=(1, 2)) @ self.grid.voxel_ml)

    def places(self, *names: str) -> np.ndarray:
        """Of every second row and column."""
        return self.grid.to_patient(np.argwhere(np.isin(REGIONS, names)[self.region[:, ::2, ::2]]) * [1, 2, 2])

    def distance_to(self, places: np.ndarray, *names: str) -> np.ndarray:
        """From each place to the nearest of these regions; 0 inside one."""
        if names not in self._trees:
            inside = np.isin(REGIONS, names)[self.region[:, ::2, ::2]]
            # What lies outside the cavity is nearest at its rim, which is far fewer points.
            kept = inside & ndimage.maximum_filter(~inside, 3) if "outside" in names else inside
            self._trees[names] = _tree(self.grid.to_patient(np.argwhere(kept) * [1, 2, 2]))
        distances = np.zeros(len(places))
        away = ~np.isin(REGIONS, names)[self.grid.values_at(self.region, places)]
        distances[away] = self._trees[names].query(places[away])[0].clip(max=FAR_MM)
        return distances

    @cached_property
    def divide(self) -> np.ndarray:
        """Places on the surface between the hemispheres, to a fraction of a pixel."""
        found = []
        for step in ([0, 1, 0], [0, 0, 1]):
            near, far = (np.s_[:, : -1 if step[1] else None, : -1 if step[2] else None], np.s_[:, step[1] :, step[2] :])
            first, second = self.leftness[near], self.leftness[far]
            is_crossed = ((first > 0) != (second > 0)) & self.cavity[near] & self.cavity[far]
            share, voxels = first[is_crossed] / (first[is_crossed] - second[is_crossed]), np.argwhere(is_crossed)
            start, end = self.grid.to_patient(voxels), self.grid.to_patient(voxels + step)
            found.append(start + share[:, None] * (end - start))
        return np.concatenate(found)

    def distance_to_divide(self, places: np.ndarray) -> np.ndarray:
        return _tree(self.divide).query(places)[0].clip(max=FAR_MM)

    @cached_property
    def front(self) -> np.ndarray | None:
        """Where the face points within the slabs: from the cerebellum to the basal ganglia, if both are there."""
        if min(self.volume_ml("cerebellum") / 4, self.volume_ml("basal_ganglia", "thalamus")) < MIN_LANDMARK_ML:
            return None
        way = self.places("basal_ganglia", "thalamus").mean(0) - self.places("cerebellum").mean(0)
        way -= self.grid.up * (way @ self.grid.up)
        return way / np.linalg.norm(way)

    def __deepcopy__(self, memo: dict) -> Anatomy:
        return self


def _tree(places: np.ndarray) -> KDTree:
    return KDTree(places, balanced_tree=False, compact_nodes=False)

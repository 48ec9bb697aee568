"""A whole-head label map as the distance fields and lesion sites that the simulator draws on.

Axes are (up, back, left), voxels are 1 mm, and label values are FreeSurfer's, with SynthSeg's for the rest of the head.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy import ndimage

from brainbleed.errors import InputError
from brainbleed.labels import REGIONS

SHAPE, CENTER = (192, 240, 192), (104, 120, 96)
TISSUES = {
    "white": [2, 41, 7, 46, 85, 512, 30, 62],
    "cortex": [3, 42, 17, 53, 18, 54],
    "cerebellar_cortex": [8, 47],
    "striatum": [11, 50, 12, 51, 26, 58],
    "pallidum": [13, 52],
    "thalamus": [10, 49],
    "brainstem": [16, 28, 60],
    "leukoaraiosis": [25, 57],
}
LEFT = [2, 3, 4, 5, 7, 8, 10, 11, 12, 13, 17, 18, 25, 26, 28]
RIGHT = [41, 42, 43, 44, 46, 47, 49, 50, 51, 52, 53, 54, 57, 58, 60]
PLEXUS, LATERAL, THIRD, FOURTH = [136, 137, 163, 164], [4, 43, 5, 44, 72], [14], [15]
FLUID, VEINS, ARTERIES, CHIASM = [24], [514], [502], [85]
CEREBELLUM, CEREBRUM = [7, 8, 46, 47], [2, 3, 41, 42]
# What lies outside the cavity. 0 is air.
SOFT, EYE, MUCOSA, BONE, MARROW = range(1, 6)
OUTER = {SOFT: [507, 511, 502, 514, 24, 512, 508, 530], EYE: [506], MUCOSA: [509], BONE: [515], MARROW: [516]}
SITES_EACH = 400


@dataclass(frozen=True)
class Atlas:
    """Distances are millimeters, positive inside, above or to the left.

    Args:
        fixed: what stays with the skull: the distances to the inner table, tentorium, midline and skin.
        moving: what a mass displaces: the distances to the pia, ventricles, falx and brainstem, and the shares of
            vessels and of choroid plexus.
        codes: the nearest tissue, region and kind of ventricle, and what lies outside the cavity.
        sites: places (n, 3) where a lesion can be, from the center.
        center: the voxel that places are measured from.
        spacing: the size of a voxel.
    """

    fixed: torch.Tensor
    moving: torch.Tensor
    codes: torch.Tensor
    sites: dict[str, np.ndarray]
    _: KW_ONLY
    center: tuple[float, ...] = CENTER
    spacing: tuple[float, ...] = (1, 1, 1)

    def save(self, path: Path) -> None:
        fields = vars(self) | {"fixed": self.fixed.half(), "moving": self.moving.half()}
        torch.save(fields | {"sites": {name: torch.from_numpy(at) for name, at in self.sites.items()}}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        """The fields stay on disk, and are read as they are needed."""
        stored = torch.load(path, weights_only=True, mmap=True)
        return cls(**stored | {"sites": {name: at.numpy() for name, at in stored["sites"].items()}})


def build_atlas(labels: np.ndarray) -> Atlas:
    if missing := [value for value in (2, 41, 4, 14, 16, 24, 515) if not (labels == value).any()]:
        raise InputError(f"it is not a whole-head label map: it has no value {missing[0]}")
    labels = _centered(labels)

    def has(*groups: list[int]) -> np.ndarray:
        return np.isin(labels, [value for group in groups for value in group])

    tissue = np.zeros(SHAPE, np.uint8)
    for number, values in enumerate(TISSUES.values(), 1):
        tissue[has(values)] = number
    ventricles = has(LATERAL, PLEXUS, THIRD, FOURTH)
    brain, to_stem = (tissue > 0) | ventricles, _rough_distance(has(TISSUES["brainstem"]))
    skull = _signed_distance(_cavity(brain, has(FLUID), has(VEINS, ARTERIES), has([16])), 1.0)
    falx = _smooth(_rough_distance(has(RIGHT)) - _rough_distance(has(LEFT)), 3) / 2
    tent = _smooth(_rough_distance(has(CEREBELLUM, [16, 512])) - _rough_distance(has(CEREBRUM)), 2.5) / 2
    pia, in_ventricle = _signed_distance(brain, 0.5), _signed_distance(ventricles, 0.6)

    outer = np.zeros(SHAPE, np.uint8)
    for code, values in OUTER.items():
        outer[has(values)] = code
    outer[has(FLUID) & (skull < -1) & (to_stem > 25)] = BONE  # The maps take some of the skull for fluid.
    outer[brain] = SOFT
    skin = _signed_distance(np.stack([ndimage.binary_fill_holes(plane) for plane in outer > 0]), 0.8)

    region = np.full(SHAPE, REGIONS.index("lobar"), np.uint8)
    ganglia = has(TISSUES["striatum"], TISSUES["pallidum"])
    region[_rough_distance(ganglia) < 3.5] = REGIONS.index("basal_ganglia")  # With the capsules between them.
    parts = {"thalamus": TISSUES["thalamus"], "brainstem": [16, 28, 60, 512], "cerebellum": CEREBELLUM}
    for name, values in (parts | {"lobar": TISSUES["cortex"]}).items():
        region[has(values)] = REGIONS.index(name)
    kind = (REGIONS.index("lateral_ventricle") + has(THIRD) + 2 * has(FOURTH)).astype(np.uint8)
    nearest_tissue = _nearest(tissue > 0)

    third = np.argwhere(has(THIRD))
    masks = sites_on_dura(skull, tent, falx, in_ventricle, to_stem) | {
        "lobar": has([2, 41]) & (skull > 8) & (skull < 32) & (in_ventricle < -10),
        "basal_ganglia": ganglia,
        "thalamus": has(TISSUES["thalamus"]),
        "cerebellum": has(CEREBELLUM) & (skull > 10),
        "brainstem": has([16]) & (pia > 5),
        "cortex": has([3, 42]) & (skull < 9),
        "sulcus": has(FLUID) & (skull > 6) & (tent > 3),
        "cistern": has(FLUID) & (_rough_distance(has(CHIASM, [28, 60])) < 9) & (skull > 2),
        "ventricle": ventricles,
        "pallidum": has(TISSUES["pallidum"]),
    }
    sites = {name: sample_sites(name, mask) for name, mask in masks.items()}
    sites["pineal"] = (third[third[:, 1].argsort()[-30:]] - CENTER + [0, 3, 0]).astype(np.float32)
    shares = [_smooth(mask, 0.6) for mask in (has(VEINS, ARTERIES), has(PLEXUS))]
    stacks = [
        [skull, tent, falx, skin],
        [pia, in_ventricle, falx, to_stem, *shares],
        [tissue[nearest_tissue], region[nearest_tissue], kind[_nearest(ventricles)], outer],
    ]
    fixed, moving, codes = (torch.from_numpy(np.stack(stack)) for stack in stacks)
    return Atlas(fixed, moving, codes, sites)


def sites_on_dura(
    skull: np.ndarray,
    tent: np.ndarray,
    falx: np.ndarray,
    ventricle: np.ndarray,
    stem: np.ndarray,
    nearness_mm: float = 0.5,
) -> dict[str, np.ndarray]:
    on_table = np.abs(skull) < 1
    return {
        "table": on_table & (np.abs(falx) > 12) & (stem > 35),
        "convexity": on_table & (np.abs(falx) > 22) & (tent > 12) & (stem > 48),
        "occiput": on_table & (np.abs(falx) < 6) & (tent < -12) & (stem > 25),
        "falx": (np.abs(falx) < nearness_mm) & (skull > 3) & (ventricle < -18) & (tent > 4) & (stem > 25),
        "tentorium": (np.abs(tent) < nearness_mm) & (skull > 4) & (stem > 10),
    }


def sample_sites(name: str, mask: np.ndarray, center: Any = CENTER, spacing: Any = 1) -> np.ndarray:
    if not len(found := np.argwhere(mask)):
        raise InputError(f"it does not show a whole head: nothing in it can be the {name}")
    return ((found[np.random.default_rng(0).integers(len(found), size=SITES_EACH)] - center) * spacing).astype(
        np.float32
    )


def _centered(labels: np.ndarray) -> np.ndarray:
    middle = np.argwhere(np.isin(labels, LEFT + RIGHT)).mean(0).round().astype(int)
    corner = middle + max(SHAPE) - CENTER
    return np.pad(labels, max(SHAPE))[tuple(slice(at, at + size) for at, size in zip(corner, SHAPE, strict=True))]


def _cavity(brain: np.ndarray, fluid: np.ndarray, vessels: np.ndarray, stem: np.ndarray) -> np.ndarray:
    cavity = ndimage.binary_fill_holes(brain | fluid | (vessels & (_rough_distance(brain) < 7)))
    # The maps take some of the orbits for fluid too.
    cavity &= _rough_distance(_smooth(brain, 4) > 0.4) < np.where(_rough_distance(stem) < 22, 14, 7)
    return _smooth(cavity, 2) > 0.5


def _smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(values.astype(np.float32), sigma, truncate=2.5)


def _rough_distance(mask: np.ndarray) -> np.ndarray:
    """To the nearest true voxel, on every second one."""
    coarse = ndimage.distance_transform_edt(~mask[::2, ::2, ::2], 2).astype(np.float32)
    return ndimage.uniform_filter(coarse.repeat(2, 0).repeat(2, 1).repeat(2, 2), 3)


def _signed_distance(mask: np.ndarray, sigma: float) -> np.ndarray:
    inside, outside = (ndimage.distance_transform_edt(side) - 0.5 for side in (mask, ~mask))
    return _smooth(np.where(mask, inside, -outside), sigma)


def _nearest(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))

"""Paints the simulator's lesions into a real normal scan, by the anatomy that a network has found in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from brainbleed.imaging.intensity import COMPANDED_AIR, expand
from brainbleed.labels import REGIONS, VENTRICLES
from brainbleed.simulation.atlas import Atlas, sample_sites, sites_on_dura
from brainbleed.simulation.brain import mark_dura
from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.scanner import grain
from brainbleed.simulation.simulator import Simulator
from brainbleed.simulation.space import LAYERS, Space, middle_layers, step

CORTEX_HU, SOFT_HU = 40, (-20, 95)
MIN_VENTRICLE_VOXELS = 60
NOWHERE_MM = 99
# Thick slabs may miss a small site.
WIDER_SITES = {"occiput": "table", "pallidum": "basal_ganglia", "pineal": "ventricle", "cistern": "sulcus"}


@dataclass(frozen=True)
class Host(Atlas):
    """An atlas on a scan's model grid, with the scan's companded ``image``. Its anatomy is model-labeled."""

    image: Tensor


def build_host(image: np.ndarray, region: np.ndarray, is_left: np.ndarray, spacing: np.ndarray) -> Host:
    """All are (slabs, rows, columns). It raises an ``InputError`` if the network found no whole brain."""

    def has(*names: str) -> np.ndarray:
        return np.isin(region, [REGIONS.index(name) for name in names]) & cavity

    def distance(mask: np.ndarray, steps: np.ndarray = spacing) -> np.ndarray:
        return ndimage.distance_transform_edt(~mask, steps) if mask.any() else np.full(mask.shape, NOWHERE_MM)

    def signed(mask: np.ndarray, steps: np.ndarray = spacing) -> np.ndarray:
        inward = np.where(mask, distance(~mask, steps) - spacing[1] / 2, spacing[1] / 2 - distance(mask, steps))
        return ndimage.gaussian_filter(inward, (0, 0.7, 0.7))

    def nearest_region(mask: np.ndarray) -> np.ndarray:
        return region[tuple(ndimage.distance_transform_edt(~mask, spacing, False, True))]

    cavity = _cavity(image, region > 0)
    # Bone in the next slab is farther than it seems: the edge that shows is the one in the slab.
    skull, smooth = signed(cavity, spacing * [2.2, 1, 1]), ndimage.gaussian_filter(image, (0, 0.9, 0.9))
    parts, _ = ndimage.label(has(*VENTRICLES), np.ones((3, 3, 3)))
    in_ventricle = (np.bincount(parts.ravel()) > MIN_VENTRICLE_VOXELS)[parts] & (parts > 0) & (skull > 8)
    ventricle, stem, fluid = signed(in_ventricle), distance(has("brainstem")), has("extra_axial", "outside")
    tent = (
        ndimage.gaussian_filter(distance(has("cerebellum", "brainstem")) - distance(has("lobar")), (0.4, 2.5, 2.5)) / 2
    )
    falx = ndimage.gaussian_filter(distance(cavity & ~is_left) - distance(cavity & is_left), (0.3, 1.5, 1.5))
    pia = np.where(
        fluid, np.minimum((smooth - 29) / 7, 0.8), np.maximum((smooth - 20) / 5, 0.9 * distance(fluid | ~cavity))
    )
    pia[~cavity] = -3
    masks = sites_on_dura(skull, tent, falx, ventricle, stem, nearness_mm=1) | {
        "lobar": has("lobar") & (skull > 10) & (skull < 34) & (ventricle < -10),
        "basal_ganglia": has("basal_ganglia"),
        "thalamus": has("thalamus"),
        "cerebellum": has("cerebellum") & (skull > 10),
        "brainstem": has("brainstem") & (pia > 3),
        "cortex": has("lobar") & (skull < 9),
        "sulcus": fluid & (skull > 6) & (tent > 3),
        "cistern": fluid & (stem < 12) & (skull > 2),
        "ventricle": in_ventricle,
        "pallidum": has("basal_ganglia") & (distance(has("thalamus")) < 12) & (ventricle < -6),
        "pineal": has("thalamus") & (np.abs(falx) < 6),
    }
    masks |= {name: masks[wider] for name, wider in WIDER_SITES.items() if not masks[name].any()}
    center = np.array(ndimage.center_of_mass(cavity) if cavity.any() else (0, 0, 0)).round()
    sites = {name: sample_sites(name, mask, center, spacing) for name, mask in masks.items()}
    unused = np.zeros_like(region)
    stacks = [
        np.stack([skull, tent, falx, signed(image > SOFT_HU[0])]).astype(np.float16),
        np.stack([pia, ventricle, falx, stem]).astype(np.float16),
        np.stack([unused, nearest_region(cavity & ~fluid & ~has(*VENTRICLES)), nearest_region(in_ventricle)]),
        image.astype(np.float16),
    ]
    fixed, moving, codes, scan = map(torch.from_numpy, stacks)
    return Host(fixed, moving, codes, sites, scan, center=tuple(center.tolist()), spacing=tuple(spacing.tolist()))


def _cavity(image: np.ndarray, found: np.ndarray) -> np.ndarray:
    """What the network found, grown to the bone wherever it stopped just short of it."""
    square, is_soft = np.ones((1, 3, 3)), (image > SOFT_HU[0]) & (image < SOFT_HU[1])
    grown = ndimage.binary_dilation(ndimage.binary_opening(found, square), square, 2, is_soft)
    parts, count = ndimage.label(grown & (is_soft | ndimage.binary_erosion(found, square, 3)))
    largest = np.bincount(parts[parts > 0]).argmax() if count else -1
    return np.stack([ndimage.binary_fill_holes(plane) for plane in parts == largest])


class HostSpace(Space):
    """The slabs stay as they were scanned. Only the plane of each is turned, scaled and bent."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.slab_mm = self.atlas.spacing[0]
        first = round(float(self.at[0].mean()) / self.slab_mm - self.shape[0] / LAYERS / 2)
        self.at[0] = self.tensor(first - 0.5 + (np.arange(self.shape[0]) + 0.5) / LAYERS)[:, None, None] * self.slab_mm

    def indices(self, at: Tensor) -> list[Tensor]:
        slab, row, column = super().indices(at)
        return [slab.round(), row, column]

    def read_image(self, image: Tensor, at: Tensor) -> Tensor:
        """Bicubic, which keeps the scanner's grain."""
        slab, row, column = self.indices(middle_layers(at))
        planes = image[slab[:, 0, 0].long().clamp(0, len(image) - 1).cpu()].to(self.device).float()[:, None]
        grid = torch.stack([(column + 0.5) / image.shape[2], (row + 0.5) / image.shape[1]], -1) * 2 - 1
        return F.grid_sample(planes - COMPANDED_AIR, grid, "bicubic", align_corners=False)[:, 0] + COMPANDED_AIR


class HostSimulator(Simulator):
    """Takes a :class:`Host` for an atlas. The ``host`` section of the numbers replaces others."""

    space_class = HostSpace

    def draws(self, seed: Any) -> Draws:
        return Draws({**self.numbers, **self.numbers["host"]}, np.random.default_rng(seed))

    def lay_in_brain(self, head: Cranium, draw: Draws) -> None:
        """The host's own brain, as the masses have displaced it, and perhaps aged."""
        space = head.space
        head.push[0] = 0
        head.moved = space.at - head.push
        box = space.box(head.moved)
        head.atlas_pia, ventricle, head.falx, head.stem = space.read(space.atlas.moving[:, *box], box, head.moved)
        head.pia, head.plexus = head.atlas_pia, step(ventricle - 1) * step(space.field(9) - 1.2)
        mark_dura(head, draw, ventricle)
        growth = head.dilation_mm + draw("hydrocephalus_mm") * draw.chance("hydrocephalus_chance")
        head.ventricle = ventricle + growth * (0.3 + 0.7 * step(head.tent + 4, 3))
        head.hu = brain = _brain(space, head.moved)
        fluid = step(head.ventricle - 0.5, 0.5) * (brain < 50) * (growth > 0)
        if (atrophy := draw["atrophy"]).chance():
            sulci = step(atrophy("widening_mm") - head.pia, 0.3) * step(head.skull - 1.5) * (brain <= CORTEX_HU)
            fluid = fluid.maximum(sulci * atrophy("share") * (-head.squeeze).exp())
        head.hu = brain + fluid * (draw("fluid_hu") - brain)

    def whole_head(self, head: Cranium, draw: Draws) -> Tensor:
        """The skull, and what of it shines into the cavity, stays in its place. What was painted gets its own noise."""
        space: Any = head.space
        scanned = space.tensor(expand(space.read_image(space.atlas.image, space.at).cpu().numpy()))
        scanned, brain = scanned.repeat_interleave(LAYERS, 0), _brain(space, space.at)
        painted = ((head.hu - _brain(space, head.moved)).abs() / 10).clamp(max=1)
        noise = grain(space, draw["painted"], middle_layers(painted).shape).repeat_interleave(LAYERS, 0)
        return scanned + step(head.skull, 0.12) * (head.hu - brain + painted * noise * draw["painted"]("noise_hu"))


def _brain(space: Any, at: Tensor) -> Tensor:
    """The host's HU without the skull's share, which is all that a mass can move."""
    box = space.box(at)
    depth = space.read(space.atlas.fixed[:1, *box], box, middle_layers(at))[0]
    hu = space.read_image(space.atlas.image, at)
    return hu.where(depth > 3, hu.clamp(max=CORTEX_HU).where(depth > 0, CORTEX_HU)).repeat_interleave(LAYERS, 0)

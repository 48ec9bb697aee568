"""Draws a head CT with bleeds, look-alikes and mass effect, and every label that goes with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch.nn import functional as F

from brainbleed import bundle_root
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.scan import Scan, to_hounsfield
from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL, REGIONS, SUBDURAL
from brainbleed.simulation.atlas import Atlas
from brainbleed.simulation.bleeds import BLEEDS
from brainbleed.simulation.brain import lay_in_brain
from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.mimics import MIMICS
from brainbleed.simulation.scanner import scan, to_slabs
from brainbleed.simulation.space import Space, middle_layers, step
from brainbleed.simulation.surroundings import surroundings

WHOLE_HEAD_SLABS = 32
BONE_HU = 135  # Blood that shares its pixel with bone does not show.


@dataclass(frozen=True)
class SimulatedHead:
    """Arrays are (slabs, rows, columns), on the scan's grid.

    Args:
        scan: the CT.
        blood: the share of each voxel that a reader would outline.
        subtype: the label of the blood in and next to it.
        region: an index into ``REGIONS``.
        is_left: on the patient's left of the falx, wherever a mass has pushed that.
        edema: around a clot, a contusion or a tumor.
        is_infant: whether it is an infant's.
    """

    scan: Scan
    blood: np.ndarray
    subtype: np.ndarray
    region: np.ndarray
    is_left: np.ndarray
    edema: np.ndarray
    is_infant: bool


def load_numbers(path: str | Path | None = None) -> dict[str, Any]:
    return yaml.safe_load(Path(path or bundle_root() / "configs" / "simulation.yaml").read_bytes())


class Simulator:
    """Maps an atlas and a seed to a :class:`SimulatedHead`.

    Args:
        numbers: the content of ``configs/simulation.yaml``.
        pixel_mm: the size of a pixel.
        field_of_view_mm: about how wide a slab is.
        device: where to compute.
    """

    space_class: type[Space] = Space

    def __init__(
        self, numbers: Mapping[str, Any], pixel_mm: float = 0.9, field_of_view_mm: float = 187, device: Any = "cpu"
    ) -> None:
        self.numbers, self.pixel_mm, self.size, self._device = (
            numbers,
            pixel_mm,
            round(field_of_view_mm / pixel_mm),
            device,
        )

    @torch.no_grad()
    def __call__(self, atlas: Atlas, seed: Any, slabs: int = WHOLE_HEAD_SLABS) -> SimulatedHead:
        """The seed fixes the head. Fewer slabs than a whole head has are laid through its first lesion."""
        draw = self.draws(seed)
        plan = list(self._plan(atlas, draw))
        focus = None
        if slabs < WHOLE_HEAD_SLABS:
            is_anywhere = not plan or draw.chance("anywhere_chance")
            focus = np.array([draw("anywhere_height_mm"), 0, 0]) if is_anywhere else plan[0][1]
        shape = (slabs, self.size, self.size)
        head = Cranium(self.space_class(atlas, draw["pose"], shape, self.pixel_mm, focus, self._device))
        lesions = [(BLEEDS | MIMICS)[numbers.numbers["shape"]](head, numbers, center) for numbers, center in plan]
        for lesion in lesions:
            next(lesion)
        self.lay_in_brain(head, draw["brain"])
        # The mimics come last in the plan, and are painted first, so that none changes the look of labeled blood.
        for lesion in reversed(lesions):
            next(lesion, None)
        is_thin = draw["scanner"].chance("thin_chance")
        return _labeled(
            head, scan(head, draw["scanner"], self.whole_head(head, draw["surroundings"]), is_thin), is_thin
        )

    def draws(self, seed: Any) -> Draws:
        return Draws(self.numbers, np.random.default_rng(seed))

    def lay_in_brain(self, head: Cranium, draw: Draws) -> None:
        lay_in_brain(head, draw)

    def whole_head(self, head: Cranium, draw: Draws) -> torch.Tensor:
        return surroundings(head, draw).lerp(head.hu, step(head.skull, 0.12))

    def _plan(self, atlas: Atlas, draw: Draws) -> Iterator[tuple[Draws, np.ndarray]]:
        """Each lesion's numbers and center: the bleeds, with those that they bring along, and then the mimics."""
        for _ in range(draw.choice("bleed_counts")):
            bleed = draw["bleeds"][draw.choice("bleed_frequencies")]
            yield bleed, (center := draw.rng.choice(atlas.sites[bleed.numbers["site"]]))
            for name, chance in bleed.numbers.get("brings", {}).items():
                if draw.rng.random() < chance:
                    other = draw["bleeds"][name]
                    sites = atlas.sites[other.numbers["site"]]
                    yield other, sites[np.linalg.norm(sites - center, axis=1).argmin()]
        for name in draw.rng.permutation(list(draw.numbers["mimics"])):
            if (mimic := draw["mimics"][name]).chance():
                yield mimic, draw.rng.choice(atlas.sites[mimic.choice("sites")])


def _labeled(head: Cranium, hu: torch.Tensor, is_thin: bool) -> SimulatedHead:
    space, shares = head.space, to_slabs(head.blood, is_thin)
    # Readers outline a slab's pixel once it is about 40% blood.
    blood = (2.2 * shares.sum(0) - 0.35).clamp(0, 1) * (hu < BONE_HU)
    box, layers = space.box(moved := middle_layers(head.moved)), middle_layers(head.blood)
    region, ventricle = space.read(space.atlas.codes[1:3, *box], box, moved, "nearest")
    in_brain = (middle_layers(head.pia) > 0) | (layers[INTRAPARENCHYMAL - 1] > 0.5)
    in_brain &= layers[EPIDURAL - 1] + layers[SUBDURAL - 1] < 0.5
    region = ventricle.where(middle_layers(head.ventricle) > 0, region.where(in_brain, REGIONS.index("extra_axial")))
    steps = np.diag([space.pixel_mm, space.pixel_mm, space.slab_mm])[::-1]
    labels = [
        blood,
        F.avg_pool2d(shares, 3, 1, 1).max(0).indices.byte() + 1,
        (region * (middle_layers(head.skull) > 0)).byte(),
        (middle_layers(head.falx) > 0) ^ space.is_mirrored,
        (to_slabs(head.edema, is_thin) > 0.5) & (blood < 0.5),
    ]
    ct = Scan(to_hounsfield(hu.cpu().numpy()), SliceGrid.from_steps(tuple(hu.shape), np.zeros(3), steps))
    blood_share, subtype, regions, is_left, edema = (label.cpu().numpy() for label in labels)
    return SimulatedHead(ct, blood_share, subtype, regions, is_left, edema, space.is_infant)

"""Lays a normal brain into the skull, as the masses have displaced it."""

from torch import Tensor
from torch.nn import functional as F

from brainbleed.simulation.atlas import TISSUES
from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.space import step


def lay_in_brain(head: Cranium, draw: Draws) -> None:
    """From a swollen young brain with shut sulci and slit ventricles, at an ``age`` of -1, to a shrunken one at 1."""
    space = head.space
    head.moved = space.at - head.push
    box = space.box(head.moved)
    fields = space.read(space.atlas.moving[:, *box], box, head.moved)
    head.atlas_pia, ventricle, head.falx, head.stem, vessels, head.plexus = fields
    age = draw("infant_age" if space.is_infant else "age")
    closing = 0.6 - age * draw("atrophy_mm" if age > 0 else "swelling_mm") + 0.25 * space.field(30) + 0.7 * head.squeeze
    head.pia = head.atlas_pia + closing * (0.35 + 0.65 * step(head.stem - 12, 3))
    growth = 0.7 * age + draw("ventricle_mm") + head.dilation_mm
    head.ventricle = (
        ventricle + (growth + draw("hydrocephalus_mm") * draw.chance("hydrocephalus_chance")) - head.squeeze
    )
    mark_dura(head, draw, ventricle)

    white = draw("infant_white_hu" if space.is_infant else "white_hu")
    contrast = draw("gray_above_white_hu")
    table = space.tensor([white, *(white + contrast * draw["grayness"](name) for name in TISSUES)])
    tissue = table[space.atlas.codes[0][box].to(space.device).int()]
    head.hu = space.read(_box_blur(tissue)[None], box, head.moved)[0] + draw("mottling_hu") * space.field(12)
    if (old := draw["leukoaraiosis"]).chance() and not space.is_infant:
        near = step(head.ventricle + old("reach_mm") + 3 * space.field(12), 2)
        head.hu -= old("darker_hu") * near * step(head.atlas_pia - 4, 1) * step(head.stem - 22, 2)
    fluid = step(-head.pia, 0.35).maximum(step(head.ventricle, 0.35))
    head.hu += fluid * (draw("fluid_hu") - head.hu)
    _add_dura_and_vessels(head, draw, vessels)
    head.hu += head.plexus * step(head.ventricle) * (draw("plexus_hu") - head.hu)


def mark_dura(head: Cranium, draw: Draws, ventricle: Tensor) -> None:
    """The falx ends above the ventricles, and the tentorium has a notch for the brainstem."""
    head.falx_extent = step(-ventricle - draw("falx_gap_mm"), 1.5) * step(head.tent + 1, 1) * step(head.stem - 20, 2)
    head.tent_extent = step(head.stem - draw("notch_mm"), 1.5)


def _add_dura_and_vessels(head: Cranium, draw: Draws, vessels: Tensor) -> None:
    space, blood_hu = head.space, draw("vessel_hu")
    falx = step(draw("falx_mm") / 2 * (1 + 0.25 * space.field(20)) - head.falx.abs(), 0.2) * head.falx_extent
    tent = step(draw("tentorium_mm") / 2 - head.tent.abs(), 0.2) * head.tent_extent
    head.hu += falx.maximum(tent) * (blood_hu + draw("dura_above_vessel_hu") - head.hu)
    wedge = draw("sinus_mm") - head.skull
    sagittal = step(0.8 * wedge - head.midline.abs()) * step(head.tent, 2) * step(space.at[1] + 60, 15)
    transverse = step(0.7 * wedge - head.tent.abs()) * step(space.at[1] - 10, 4)
    head.hu = head.hu.lerp(blood_hu + 1.5 * space.field(8), vessels.maximum(sagittal).maximum(transverse))


def _box_blur(volume: Tensor) -> Tensor:
    """Over 3 voxels each way. Sums of shifted copies are several times as fast as pooling."""
    volume = F.pad(volume[None], (1,) * 6, mode="replicate")[0]
    for axis in range(3):
        size = volume.shape[axis] - 2
        volume = volume.narrow(axis, 0, size) + volume.narrow(axis, 1, size) + volume.narrow(axis, 2, size)
    return volume / 27

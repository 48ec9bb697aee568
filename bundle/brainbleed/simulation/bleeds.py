"""Each kind of bleed, where anatomy puts it. One first pushes the brain aside, then yields, and then paints."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL, INTRAVENTRICULAR, SUBARACHNOID, SUBDURAL
from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.space import step

Lesion = Callable[[Cranium, Draws, np.ndarray], Iterator[None]]


def epidural(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """A lens against the skull."""
    radius = draw("radius_mm")
    thickness = max(radius * draw("thickness_share"), 3.5)
    lens = 1 - head.space.reach(center, radius, 0.15).square() + (head.skull.clamp(0, thickness) / radius).square()
    share = head.collection(thickness * lens * (1 + draw("waves") * head.space.field(18)), draw("edge_mm"))
    head.shift_midline(center, thickness * radius * draw("shift"))
    head.blows += [center] * draw.chance("blow_chance")
    yield
    head.paint(share, head.clot(draw), EPIDURAL)


def crescent(head: Cranium, draw: Draws, center: np.ndarray) -> Tensor:
    """The share of a collection over one hemisphere, which the falx and the tentorium bound."""
    space, radius, thickness = head.space, draw("radius_mm"), draw("thickness_mm")
    bounds = (head.midline * float(np.sign(center[2])) / 14).minimum(head.tent / 8)
    profile = (1 - space.reach(center, radius, 0.15) ** 2.5).minimum(bounds).clamp(-1, 1)
    head.shift_midline(center, thickness * min(radius / 90, 1) * draw("shift"))
    waves = 1 + 0.16 * space.field(30) + draw("waves") * space.field(9)
    return head.collection(thickness * profile * waves, draw("edge_mm"))


def subdural(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    share = crescent(head, draw, center)
    head.blows += [center] * draw.chance("blow_chance")
    yield
    head.paint(share, head.clot(draw), SUBDURAL)


def chronic_subdural(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Dark and thick. Fresh blood may settle at its back, or lie in strands."""
    share, space = crescent(head, draw, center), head.space
    yield
    density, fresh = head.clot(draw), draw["fresh"]
    if fresh.chance():
        settled = step(space.at[1] - float(center[1]) - fresh("level_mm"), fresh("blend_mm"))
        strands = step(space.field(11) - 0.7, 0.25)
        density = density.lerp(head.clot(fresh), settled if fresh.chance("settled_chance") else strands)
    head.paint(share, density, SUBDURAL)


def _on_fold(head: Cranium, draw: Draws, center: np.ndarray, across: Tensor, extent: Tensor) -> None:
    profile = (1 - head.space.reach(center, draw("radius_mm")).square()).clamp(min=-1)
    layer = draw("thickness_mm") * profile * (1 + draw("waves") * head.space.field(18)) * extent
    head.paint(step(across + 0.8) * step(layer - across - 0.8) * step(layer - 1.5, 0.2), head.clot(draw), SUBDURAL)


def falcine_subdural(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    yield
    _on_fold(head, draw, center, head.falx * draw.sign(), head.falx_extent)


def tentorial_subdural(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    yield
    _on_fold(head, draw, center, head.tent, head.tent_extent * step(head.falx * float(np.sign(center[2])) + 3, 2))


def clot(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """A clot in the brain, with edema around it. It stays on its side of the falx and of the tentorium."""
    space, site = head.space, draw.numbers["site"]
    radius = draw("small_radius_mm" if draw.chance("small_chance") else "radius_mm")
    reach = space.reach(center, radius, 0.22)
    lumps = 0.13 * space.field(max(radius, 6)) + draw("raggedness") * space.field(5)
    margin = radius * (1 - reach + lumps - 5 * (reach - 1.5).clamp(min=0))
    head.push_outward(center, reach, draw("push"))
    is_cerebral = site not in ("cerebellum", "brainstem")
    if is_cerebral:
        head.shift_midline(center, radius**3 * draw("shift"))
    yield
    room = (head.skull - draw("cortex_mm")).minimum(0.5 - head.ventricle)
    if is_cerebral:
        room = room.minimum(head.tent.maximum(14 - head.stem)).minimum(head.falx * float(np.sign(center[2])) - 1)
    elif site == "cerebellum":
        room = room.minimum(-head.tent)
    if (edema := draw["edema"]).chance():
        rim = edema("rim_mm") * min(radius / 10, 1.2) * (edema("unevenness") * space.field(14)).exp()
        swollen = (radius * (1 - reach + lumps) + rim).minimum(room)
        head.swell(step(swollen, 0.9) * step(head.pia - 1.5), edema("darker_hu"))
    density = head.clot(draw) - draw("paler_edge_hu") * (1 - (margin / 4).clamp(0, 1))
    head.paint(step(margin.minimum(room), draw("edge_mm")), density, INTRAPARENCHYMAL)


def contusion(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Flecks of blood in a swollen patch of cortex."""
    yield
    margin = head.space.blob(center, draw("radius_mm"), 0.2)
    inside = step(head.pia) * step(head.skull - 1) * step(-head.ventricle)
    head.swell(step(margin + draw("rim_mm"), 1) * inside, draw("darker_hu"))
    flecks = 2.5 * head.space.field(draw("fleck_mm")) + draw("fullness")
    head.paint(inside * step(margin.minimum(flecks), 0.6), head.clot(draw), INTRAPARENCHYMAL)


def ventricular_cast(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    head.dilation_mm += draw("dilation_mm")
    yield
    lining = step(head.ventricle - draw("gap_mm") * head.space.field(12).clamp(min=0))
    share = step(head.space.blob(center, draw("radius_mm"), 0.1), 1.2) * lining * step(head.ventricle)
    head.paint(share, head.clot(draw), INTRAVENTRICULAR)


def ventricular_level(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Blood that has settled in the occipital horns."""
    head.dilation_mm += draw("dilation_mm")
    yield
    level = float(np.quantile(head.space.atlas.sites["ventricle"][:, 1], draw("level")))
    share = step(head.space.at[1] - level, 0.5) * step(head.tent - 3) * step(head.ventricle)
    head.paint(share, head.clot(draw), INTRAVENTRICULAR)


def subarachnoid(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Blood opens the sulci and cisterns that it fills, and is seldom seen right under the skull."""
    yield
    space = head.space
    spaces = step(draw("opening_mm") - head.atlas_pia, 0.3) * step(head.atlas_pia + draw("width_mm"))
    spaces *= step(head.skull - draw("below_skull_mm"), 0.8) * step(-head.ventricle - 1) * (1 - head.blood.sum(0))
    patches = step(space.blob(center, draw("radius_mm"), 0.12), 2) * step(space.field(16) + draw("fullness"), 0.25)
    head.paint(spaces * patches, head.clot(draw), SUBARACHNOID)


BLEEDS: dict[str, Lesion] = {
    lesion.__name__: lesion
    for lesion in (
        *(epidural, subdural, chronic_subdural, falcine_subdural, tentorial_subdural),
        *(clot, contusion, ventricular_cast, ventricular_level, subarachnoid),
    )
}

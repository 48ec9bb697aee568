"""What lies in the skull, is no bleed, and can be taken for one. These push and paint as bleeds do."""

from collections.abc import Iterator

import numpy as np

from brainbleed.simulation.bleeds import Lesion, crescent
from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.space import step


def infarct(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Dark brain on one side of the falx, from a lacune to an artery's whole territory."""
    yield
    region = step(head.space.blob(center, draw("radius_mm"), draw("raggedness")), draw("edge_mm"))
    side = step(head.falx * float(np.sign(center[2])) + 2)
    head.paint(region * side * (1 - head.blood.sum(0)), head.hu.minimum(draw("hu") + 2 * head.space.field(8)))


def fluid_space(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """A large cisterna magna, or an arachnoid cyst."""
    lens = draw("thickness_mm") * (1 - head.space.reach(center, draw("radius_mm")).square())
    share = head.collection(lens, 0.5)
    yield
    head.paint(share, draw("hu"))


def hygroma(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Clear fluid over a shrunken hemisphere."""
    share = crescent(head, draw, center)
    yield
    head.paint(share, draw("hu"))


def tumor(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """A mass that is little denser than cortex, with fingers of edema, and perhaps a dark core."""
    space, radius = head.space, draw("radius_mm")
    reach = space.reach(center, radius, 0.12)
    head.push_outward(center, reach, draw("push"))
    head.shift_midline(center, radius**3 * draw("shift"))
    yield
    margin = radius * (1 - reach + 0.06 * space.field(radius))
    head.swell(step(margin + draw("rim_mm") * (1 + 0.4 * space.field(12)), 1) * step(head.pia - 3), draw("darker_hu"))
    core = step(margin - draw("wall_mm"), 1)
    head.paint(step(margin, 0.7), head.clot(draw) * (1 - core) + draw("core_hu") * core)


def air(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """Bubbles under the skull, after a fracture or an operation."""
    yield
    bubbles = head.space.blob(center, draw("radius_mm")).minimum(3 * head.space.field(6) - draw("sparseness"))
    head.paint(step(bubbles, 0.2) * step(draw("depth_mm") - head.skull, 0.2), -950)


def drain(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """A catheter from the skull into a ventricle."""
    yield
    direction = head.space.site("convexity") - center
    offsets, unit = head.space.offsets(center), head.space.tensor(direction / np.linalg.norm(direction))
    along = (offsets * unit[:, None, None, None]).sum(0)
    apart = (offsets.square().sum(0) - along.square()).clamp(min=0).sqrt()
    head.paint(step(draw("radius_mm") - apart, 0.2) * step(along), draw("hu"))


def calcification(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    """A speck, or a pair in the same place on both sides, though seldom alike."""
    yield
    radius, peak = draw("radius_mm"), draw("hu")
    for mirror in (1, -1)[: 1 + draw.chance("pair_chance")]:
        apart = (head.moved - head.space.tensor(center * [1, 1, mirror])[:, None, None, None]).square().sum(0).sqrt()
        grains = draw("raggedness") * head.space.field(4)
        head.hu = head.hu + peak * draw("share") * step(radius + grains - apart, draw("edge_mm"))


def falx_plaque(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    yield
    plaque = step(draw("thickness_mm") / 2 - head.falx.abs()) * step(head.space.blob(center, draw("radius_mm")), 0.8)
    head.hu = head.hu + draw("hu") * plaque


def calcified_plexus(head: Cranium, draw: Draws, center: np.ndarray) -> Iterator[None]:
    yield
    atrium = step(head.moved[1] - float(np.quantile(head.space.atlas.sites["ventricle"][:, 1], 0.62)), 2)
    head.hu = head.hu + draw("hu") * head.plexus * atrium * step(head.space.field(4) + 0.5, 0.3)


MIMICS: dict[str, Lesion] = {
    lesion.__name__: lesion
    for lesion in (infarct, fluid_space, hygroma, tumor, air, drain, calcification, falx_plaque, calcified_plexus)
}

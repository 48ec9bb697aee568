"""What lies outside the cavity: skull, face, scalp, and what the head rests on."""

import torch
from torch import Tensor

from brainbleed.simulation.atlas import BONE, EYE, MARROW, MUCOSA
from brainbleed.simulation.cranium import Cranium
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.space import step

AIR_HU = -1000.0


def surroundings(head: Cranium, draw: Draws) -> Tensor:
    space, box = head.space, head.space.box(head.space.at)
    outer = space.atlas.codes[3][box]
    air, eye, mucosa, cortical, marrow = space.read(
        torch.stack([outer == k for k in (0, EYE, MUCOSA, BONE, MARROW)]), box, space.at
    )
    muscle = draw("muscle_hu")
    hu, skin = _soft_tissue(head, draw, muscle)
    hu += eye * (draw("eye_hu") - hu)
    cells = space.field(4)
    lining = torch.where(cells.abs() < 0.15, 400.0, torch.where(cells + draw("mucosa_fullness") > 0.4, muscle, -900.0))
    hu = hu.lerp(lining, mucosa)
    filling = draw("sinus_fluid_hu") if draw.chance("sinus_fluid_chance") else AIR_HU
    hu += air * step(head.skin - 4) * (filling - hu)
    hu = _with_bone(head, draw["infant_skull" if space.is_infant else "skull"], hu, cortical, marrow)
    return _around(head, draw).lerp(hu, step(skin, 0.3))


def _soft_tissue(head: Cranium, draw: Draws, muscle_hu: float) -> tuple[Tensor, Tensor]:
    """The HU, and the millimeters below the skin. A blow leaves a bright swelling in the scalp."""
    space, skin, swelling = head.space, head.skin - draw("thinner_scalp_mm"), draw["swelling"]
    deep_fat = step(space.field(9) - 0.6, 0.2) * step(-head.skull - 12, 2)
    fat = (step(skin - 1.8) * step(draw("fat_mm") - skin)).maximum(deep_fat)
    hu = (muscle_hu + 5 * space.field(6)) * (1 - fat) + draw("fat_hu") * fat
    for center in head.blows + [space.site("convexity")] * swelling.chance():
        bump = swelling("height_mm") * (1 - space.reach(center * 1.15, swelling("radius_mm")).square()).clamp(min=0)
        hu, skin = hu.lerp(head.clot(swelling), step(bump - 2, 1)), skin + bump
    return hu, skin


def _with_bone(head: Cranium, draw: Draws, hu: Tensor, cortical: Tensor, marrow: Tensor) -> Tensor:
    space = head.space
    thickness = draw("thickness_mm") * (1 + 0.15 * space.field(25)) * (0.3 + 0.7 * step(head.stem - 45, 6))
    vault = step(head.skull + thickness, 0.3) * step(head.stem - 7, 1)
    near = (cortical + marrow) * step(head.skull + draw("reach_mm"), 1)
    far = 0.5 * cortical * step(-head.skull - 20, 3) * step(space.field(10))
    bone = vault.maximum(near + far).clamp(max=1)
    if draw.chance("suture_chance"):  # Or a fracture.
        bone *= step(space.field(70).abs() - draw("suture_width"), 0.004)
    soft = hu
    if (hole := draw["craniectomy"]).chance():
        gap = step(space.blob(space.site("convexity"), hole("radius_mm"), stretch=0.1), 1) * bone
        soft, bone = hu.lerp(head.clot(hole), gap), bone - gap
    return soft.lerp(draw("hu") * (1 - draw("marrow") * marrow) * (1 + 0.1 * space.field(8)), bone)


def _around(head: Cranium, draw: Draws) -> Tensor:
    space, around = head.space, torch.full_like(head.skull, AIR_HU)
    if (pillow := draw["pillow"]).chance():  # Of gel, or a hand.
        around = around.lerp(
            head.clot(pillow), step(space.blob(space.site("table") * 1.6, pillow("radius_mm"), stretch=0.3))
        )
    if (holder := draw["holder"]).chance():
        radius = (space.at[1] - holder("shift_mm")).hypot(space.at[2])
        shell = step(holder("thickness_mm") / 2 - (radius - holder("radius_mm")).abs())
        around += shell * step(space.at[1] - holder("rim_mm")) * (holder("hu") - around)
    return around

"""The inside of a simulated skull: what masses push aside, and what is painted there."""

import numpy as np
import torch
from torch import Tensor

from brainbleed.labels import SUBTYPES
from brainbleed.simulation.draws import Draws
from brainbleed.simulation.space import Space, step


class Cranium:
    """Lesions first add to ``push``. Then the brain is laid in, which sets the fields below, and they paint on it."""

    moved: Tensor  # Where in the atlas each voxel's tissue came from.
    hu: Tensor
    # Millimeters inside the pia, as the atlas has it and as age has left it; inside the ventricles; left of the falx;
    # and from the brainstem.
    atlas_pia: Tensor
    pia: Tensor
    ventricle: Tensor
    falx: Tensor
    stem: Tensor
    # The shares of each voxel in which these are or may be.
    falx_extent: Tensor
    tent_extent: Tensor
    plexus: Tensor

    def __init__(self, space: Space) -> None:
        self.space, box = space, space.box(space.at)
        self.skull, self.tent, self.midline, self.skin = space.read(space.atlas.fixed[:, *box], box, space.at)
        self.push = torch.zeros_like(space.at)
        self.squeeze, self.edema = torch.zeros_like(self.skull), torch.zeros_like(self.skull)
        self.blood = self.skull.new_zeros(len(SUBTYPES), *space.shape)
        self.dilation_mm = 0.0
        self.blows: list[np.ndarray] = []

    def clot(self, density: Draws) -> Tensor:
        """Mottled HU, by ``hu``, ``mottling`` and ``grain_mm``."""
        mean = density("hu")
        return mean + density("mottling") * max(abs(mean - 33), 10) * 0.6 * self.space.field(density("grain_mm"))

    def shift_midline(self, mass: np.ndarray, mm: float) -> None:
        """Pushes the middle of the brain away from a mass, and narrows the fluid spaces on its side."""
        side, above = float(np.sign(mass[2])), step(self.tent, 3)
        bulge = (-self.space.reach(mass * [0.7, 0.6, 0.3], 65, 0.1).square()).exp()
        self.push[2] -= side * mm * bulge * (self.skull / 35).clamp(0, 1) * above
        self.squeeze += mm / 5 * step(self.midline * side, 3) * above

    def push_outward(self, center: np.ndarray, reach: Tensor, share: float) -> None:
        self.push += self.space.offsets(center) * (share * reach.clamp(min=1) ** -3 * (self.skull / 14).clamp(0, 1))

    def collection(self, thickness: Tensor, edge_mm: float) -> Tensor:
        """The share of a layer under the skull, whose ``thickness`` varies. It pushes the brain inward."""
        depth = (thickness - 2).clamp(min=0) * (-(self.skull - thickness).clamp(min=0) / 14).exp()
        self.push -= self.space.at * (depth / self.space.at.square().sum(0).sqrt().clamp(min=1))
        return step(thickness - self.skull, edge_mm) * step(thickness - 0.7, 0.2)

    def paint(self, share: Tensor, hu: Tensor | float, subtype: int | None = None) -> None:
        """Without a subtype it is no blood, and takes the place of any."""
        share = share * step(self.skull, 0.3)
        self.hu = self.hu + share * (hu - self.hu)
        self.blood *= 1 - share
        if subtype:
            self.blood[subtype - 1] += share

    def swell(self, share: Tensor, darker_hu: float) -> None:
        share = share * step(self.skull, 0.3)
        self.hu, self.edema = self.hu - darker_hu * (share - self.edema).clamp(min=0), self.edema.maximum(share)

"""From the network's logits to the head's anatomy."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy import ndimage

from brainbleed.imaging.anatomy import Anatomy
from brainbleed.labels import ALL_CHANNELS, LEFT_CHANNEL, REGION_CHANNELS
from brainbleed.transforms.sample import ANATOMY, head_of

MIN_CAVITY_ML = 30


class FindAnatomyd(MapTransform):
    """Adds ``anatomy`` from logits (channels, slabs, rows, columns) that have its channels and show a brain."""

    def __init__(self, keys: KeysCollection = "pred", image_key: str = "image") -> None:
        super().__init__(keys)
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data, grid = dict(data), head_of(data[self.image_key]).grid
        for key in self.key_iterator(data):
            logits = data[key].as_subclass(torch.Tensor).detach().float().cpu()
            logits = logits.reshape(logits.shape[-4:])
            if logits.shape != (ALL_CHANNELS, *grid.shape):
                continue
            region = logits[REGION_CHANNELS].max(0).indices.byte().numpy()
            # Specks of "brain" in the face or the neck are not joined to the cavity.
            parts, _ = ndimage.label(region > 0)
            sizes = np.bincount(parts[parts > 0], minlength=1)
            region *= (sizes >= 0.1 * sizes.max())[parts]
            if np.count_nonzero(region, axis=(1, 2)) @ grid.voxel_ml >= MIN_CAVITY_ML:
                data[ANATOMY] = Anatomy(grid, region, logits[LEFT_CHANNEL].clone().numpy())
        return data

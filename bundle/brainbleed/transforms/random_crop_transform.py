"""The base of the random transforms that change a training crop."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform

from brainbleed.transforms.sample import DEPTH, LABEL, MIDLINE, as_array


class RandCropTransform(RandomizableTransform, MapTransform):
    """Takes what :class:`RandSlabCropd` gives, as arrays or tensors. ``keys`` names the image, in companded HU."""

    def __init__(self, prob: float, keys: KeysCollection) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            crop = {name: as_array(data[name]) for name in (DEPTH, LABEL, MIDLINE) if name in data}
            data[key], labels = self.change(as_array(data[key]), crop)
            data |= labels
        return data

    def change(self, image: np.ndarray, crop: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict]:
        """The new image (slabs, rows, columns), and any new labels."""
        raise NotImplementedError

"""Contrast limited adaptive histogram equalization."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_numpy


class CLAHEd(MapTransform):
    """Equalizes each 2D plane of images (channels, ..., rows, columns) with values from 0 to 1, by scikit-image.

    Args:
        keys: the images.
        tile_size: the side, in pixels, of the regions that each get a histogram.
        clip_limit: from 0 to 1; more gives more contrast.
        allow_missing_keys: pass over a key that a sample lacks.
    """

    def __init__(
        self, keys: KeysCollection, tile_size: int = 32, clip_limit: float = 0.01, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.tile_size, self.clip_limit = tile_size, clip_limit

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        from skimage.exposure import equalize_adapthist

        data = dict(data)
        for key in self.key_iterator(data):
            image = convert_to_numpy(data[key], np.float32)
            if image.min() < 0 or image.max() > 1:
                raise ValueError(f"scale {key!r} to 0 to 1 first; it runs from {image.min():g} to {image.max():g}")
            planes = [
                equalize_adapthist(plane, self.tile_size, self.clip_limit) if np.ptp(plane) else plane
                for plane in image.reshape(-1, *image.shape[-2:])
            ]
            data[key] = convert_to_dst_type(np.reshape(planes, image.shape), data[key])[0]
        return data

"""Contrast limited adaptive histogram equalization."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_numpy


class CLAHEd(MapTransform):
    """Equalizes each 2D plane of images (channels, ..., rows, columns) by scikit-image.

    Args:
        keys: the images.
        tile_size: the side, in pixels, of the regions that each get a histogram.
        clip_limit: from 0 to 1; more gives more contrast.
        allow_missing_keys: pass over a key that a sample lacks.
        value_range: that of the images, which they keep.
        channels: if given, only so many of the first channels are equalized.
    """

    def __init__(
        self,
        keys: KeysCollection,
        tile_size: int = 32,
        clip_limit: float = 0.01,
        allow_missing_keys: bool = False,
        value_range: Sequence[float] = (0, 1),
        channels: int | None = None,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.tile_size, self.clip_limit = tile_size, clip_limit
        self.value_range, self.channels = value_range, channels

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        from skimage.exposure import equalize_adapthist

        data, (low, high) = dict(data), self.value_range
        for key in self.key_iterator(data):
            result = convert_to_numpy(data[key], np.float32).copy()
            image = (result[: self.channels] - low) / (high - low)
            if image.min() < 0 or image.max() > 1 + 1e-6:
                raise ValueError(
                    f"scale {key!r} to {low} to {high} first; it runs from {result.min():g} to {result.max():g}"
                )
            planes = [
                equalize_adapthist(plane.clip(0, 1), self.tile_size, self.clip_limit) if np.ptp(plane) else plane
                for plane in image.reshape(-1, *image.shape[-2:])
            ]
            result[: self.channels] = np.reshape(planes, image.shape) * (high - low) + low
            data[key] = convert_to_dst_type(result, data[key])[0]
        return data

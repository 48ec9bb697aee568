"""Varies how bright blood is, so that brightness alone cannot tell a bleed from a vein."""

from collections.abc import Mapping, Sequence

import numpy as np
from monai.config import KeysCollection
from scipy import ndimage

from brainbleed.transforms.random_crop_transform import RandCropTransform
from brainbleed.transforms.sample import DEPTH, LABEL

CORTEX_HU, VEIN_HU, CLOT_HU, BONE_HU = 38, 55, 78, 115  # Companded.
REACH_PIXELS = 15


class RandBloodContrastd(RandCropTransform):
    """Fades a bright bleed in and around the ``label`` of a crop. Without one, it brightens the sinuses and the dura.

    Args:
        prob: the chance of either.
        faded_hu: the range of a bleed's new median. One under the drawn value is left as it is.
        vein_hu: the most that a vein gains.
        keys: the image.
    """

    def __init__(self, prob: float, faded_hu: Sequence[float], vein_hu: float, keys: KeysCollection = "image") -> None:
        super().__init__(prob, keys)
        self.faded_hu, self.vein_hu = faded_hu, vein_hu

    def change(self, image: np.ndarray, crop: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict]:
        if self.R.rand() >= self.prob:
            return image, {}
        blood = crop[LABEL][0] > 0.5
        change = self._fading(image, blood) if blood.any() else self._brightening(image)
        return (image + change * (crop[DEPTH] > 0)).astype(np.float32), {}

    def _fading(self, image: np.ndarray, blood: np.ndarray) -> np.ndarray:
        median, target = np.median(image[len(image) // 2][blood]), self.R.uniform(self.faded_hu[0], self.faded_hu[1])
        if median <= target:
            return np.zeros_like(image)
        excess = np.interp(image, [CORTEX_HU, CLOT_HU, BONE_HU], [0, CLOT_HU - CORTEX_HU, 0])
        nearby = ndimage.uniform_filter(ndimage.maximum_filter(blood, REACH_PIXELS).astype(np.float32), REACH_PIXELS)
        return (target - median) / (median - CORTEX_HU) * excess * nearby

    def _brightening(self, image: np.ndarray) -> np.ndarray:
        tissue = ndimage.uniform_filter(np.minimum(image, VEIN_HU), (1, 3, 3))
        return self.R.uniform(0, self.vein_hu) * np.interp(tissue, [CORTEX_HU + 4, VEIN_HU], [0, 1]) * (image < CLOT_HU)

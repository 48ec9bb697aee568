"""Makes a training crop look as if another scanner had taken it."""

from collections.abc import Mapping, Sequence

import numpy as np
from monai.config import KeysCollection
from scipy import ndimage

from brainbleed.imaging.intensity import BRAIN_HU, LINEAR_HU, compand, expand
from brainbleed.transforms.noise import ct_noise, smooth_field
from brainbleed.transforms.random_crop_transform import RandCropTransform
from brainbleed.transforms.sample import DEPTH


class RandScannerd(RandCropTransform):
    """Varies the contrast, offset, sharpness, noise and beam hardening of ``image`` (slabs, rows, columns).

    It needs ``depth``, the distance below the skull in millimeters.

    Args:
        prob: the chance of each of the partial volume, sharpness, noise, beam hardening and blooming changes.
        gain: the range of the factor on soft tissue's difference from brain.
        offset_hu: the spread of the offset, which also drifts across the crop.
        noise_hu: the strongest added noise.
        rim_hu: the strongest brightening under the skull.
        partial_volume: the greatest share of a neighboring slab that is mixed in.
        bloom_hu: the strongest brightening right at the skull.
        keys: the image.
    """

    def __init__(
        self,
        prob: float = 0.4,
        gain: Sequence[float] = (0.85, 1.2),
        offset_hu: float = 3.2,
        noise_hu: float = 5.0,
        rim_hu: float = 22.0,
        partial_volume: float = 0.05,
        bloom_hu: float = 35.0,
        keys: KeysCollection = "image",
    ) -> None:
        super().__init__(prob, keys)
        self.gain, self.offset_hu, self.noise_hu, self.rim_hu = gain, offset_hu, noise_hu, rim_hu
        self.partial_volume, self.bloom_hu = partial_volume, bloom_hu

    def change(self, image: np.ndarray, crop: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict]:
        depth, rng = crop[DEPTH], self.R
        if rng.rand() < self.prob:
            # A little of the bone in the next slab is enough to make brain as bright as blood.
            hu, share = expand(image), float(np.exp(rng.uniform(np.log(0.005), np.log(self.partial_volume))))
            neighbors = ndimage.uniform_filter(
                hu[np.clip(np.arange(len(hu)) + rng.choice([-1, 1]), 0, len(hu) - 1)], (1, 5, 5)
            )
            image = compand(hu + share * (neighbors - hu))
        if rng.rand() < self.prob:
            image = image + rng.uniform(-0.6, 1) * (ndimage.gaussian_filter(image, (0, 0.7, 0.7), truncate=2) - image)
        drift = smooth_field(rng, image.shape, 60)
        change = (rng.uniform(self.gain[0], self.gain[1]) - 1) * (image - BRAIN_HU) + self.offset_hu * (
            rng.randn() + 0.5 * drift
        )
        if rng.rand() < self.prob:
            change += rng.uniform(0, self.noise_hu) * ct_noise(rng, image.shape)
        if rng.rand() < self.prob:
            change += rng.uniform(0, self.rim_hu) * np.exp(-depth / rng.uniform(1.5, 9)) * np.minimum(depth, 1)
        if rng.rand() < self.prob:
            # Some kernels let the skull bloom into the first millimeters, unevenly.
            bloom = rng.uniform(0, self.bloom_hu) * (1 + 0.25 * smooth_field(rng, image.shape, 30))
            change += bloom * np.exp(-depth / rng.uniform(1.4, 2.6)) * np.minimum(depth, 1)
        # Air and bone are companded, so the change fades out toward them.
        softness = np.clip(np.minimum(image - LINEAR_HU[0], LINEAR_HU[1] - image) / 20 + 0.5, 0, 1)
        return image + softness * change, {}

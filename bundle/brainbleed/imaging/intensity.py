"""The intensity scale that the network sees."""

import numpy as np

from brainbleed.imaging.scan import AIR_HU

LINEAR_HU = (-20.0, 100.0)
BRAIN_HU = 35.0
# Beyond the linear range a value is gain * log(1 + excess / knee).
_LOW_GAIN, _HIGH_GAIN, _KNEE = 6.0, 15.0, 30.0


def compand(hu: np.ndarray) -> np.ndarray:
    """Keeps soft tissue in HU and squeezes air to about -40 and bone to about 160.

    Interpolating on this scale keeps the skull from spilling over the thin bleeds that lie against it.
    """
    linear = np.clip(hu, *LINEAR_HU)
    excess = (hu - linear) / _KNEE
    return linear + np.where(excess > 0, np.float32(_HIGH_GAIN), np.float32(-_LOW_GAIN)) * np.log1p(np.abs(excess))


COMPANDED_AIR = float(compand(np.array(AIR_HU, np.float32)))


def expand(companded: np.ndarray) -> np.ndarray:
    """The inverse of :func:`compand`."""
    linear = np.clip(companded, *LINEAR_HU)
    excess = companded - linear
    gain = np.where(excess > 0, np.float32(_HIGH_GAIN), np.float32(-_LOW_GAIN))
    return linear + np.sign(excess) * _KNEE * np.expm1(excess / gain)


def shift(companded: np.ndarray, offsets_hu: np.ndarray) -> np.ndarray:
    """Adds HU to each slab of a companded image."""
    return np.stack([compand(expand(slab) + float(hu)) for slab, hu in zip(companded, offsets_hu, strict=True)])

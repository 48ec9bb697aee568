"""The intensity scale that the network sees."""

import numpy as np

from brainbleed.imaging.scan import AIR_HU

LINEAR_HU = (-20.0, 100.0)
BRAIN_HU = 35.0
BONE = 110  # Companded; about 130 HU.
MAX_OFFSET_HU = 25.0
# An infant's brain is truly dark, and lifting it all the way would make its veins as bright as clot.
INFANT_ML, INFANT_LIFT_HU = 850, 7.0
# A slab is leveled by its darker tissue, so that a bleed has to fill most of it to count.
LEVELING_QUANTILE = 0.3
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


def slab_offsets(image: np.ndarray, cavity: np.ndarray, cavity_ml: float, leveling_hu: float) -> np.ndarray:
    """The HU to add to each slab, so that the brain is as bright as the network expects.

    A slab that is brighter than the rest is darkened by up to ``leveling_hu``.
    """
    median, level = np.quantile(image[cavity], [0.5, LEVELING_QUANTILE])
    levels = [
        np.quantile(slab[inside], LEVELING_QUANTILE) if inside.any() else level
        for slab, inside in zip(image, cavity, strict=True)
    ]
    most = INFANT_LIFT_HU if cavity_ml < INFANT_ML else MAX_OFFSET_HU
    return float(np.clip(BRAIN_HU - median, -MAX_OFFSET_HU, most)) - np.clip(levels - level, 0, leveling_hu)


def shift(companded: np.ndarray, offsets_hu: np.ndarray) -> np.ndarray:
    """Adds HU to each slab of a companded image."""
    return np.stack([compand(expand(slab) + float(hu)) for slab, hu in zip(companded, offsets_hu, strict=True)])

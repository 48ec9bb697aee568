"""Whether a scan holds a whole head of a possible size."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.intensity import COMPANDED_AIR
from brainbleed.imaging.skull import BODY_HU, IN_PLANE, SOFT_TISSUE_HU
from brainbleed.quality.survey import Survey, UnsuitableScanError

# The brain's cross-section, as a share of its widest, above which the scan ends within the brain.
BASE_SHARE, TOP_SHARE = 0.16, 0.3
BASE_SLABS = 4
WIDTH_RANGE_MM = (60, 250)
MIN_HEIGHT_TO_WIDTH, MAX_HEIGHT_MM = 0.42, 210
CUT_OFF = {
    end: f"The head is only partly covered: the {end} of the brain is outside the scan." for end in ("base", "top")
}
# With the anatomy: the most that a whole head's end slabs show of the cerebellum's and the cerebrum's widest.
CEREBELLUM_SHARE, CEREBRUM_SHARES = 0.45, {"base": 0.15, "top": 0.32}
MIN_CEREBELLUM_CM2 = 15  # So that a speck of it decides nothing.


def limitations_by_anatomy(limitations: Sequence[str], anatomy: Anatomy) -> list[str]:
    """A scan's limitations, with the network's verdict on its two ends in place of :func:`missing_ends`."""
    cerebrum, cerebellum = (
        anatomy.has(name).sum((1, 2)) * anatomy.grid.pixel_mm**2 / 100 for name in ("lobar", "cerebellum")
    )
    is_cut = {end: cerebrum[slab] > CEREBRUM_SHARES[end] * cerebrum.max() for end, slab in (("base", 0), ("top", -1))}
    is_cut["base"] |= cerebellum[0] > CEREBELLUM_SHARE * max(cerebellum.max(), MIN_CEREBELLUM_CM2)
    is_cut["top"] |= cerebellum.max() >= cerebrum.max()  # It ends below the cerebrum.
    others = [sentence for sentence in limitations if sentence not in CUT_OFF.values()]
    return [CUT_OFF[end] for end in CUT_OFF if is_cut[end]] + others


def missing_ends(survey: Survey) -> list[str]:
    """Which of ``base`` and ``top`` lie outside the scan, as far as can be told without a network."""
    shares = survey.shares
    # The mouth can pass for brain in the lowest slabs. The canal's narrow cross-section then shows just above them.
    lowest = shares[: min(BASE_SLABS, int(shares.argmax()) + 1)]
    base = min(shares[0], lowest[lowest > 0].min(initial=1))
    return [end for end, is_cut in (("base", base > BASE_SHARE), ("top", shares[-1] > TOP_SHARE)) if is_cut]


def is_side_cut_off(survey: Survey) -> bool:
    """Where the field of view cuts the head, brain borders directly on nothing."""
    broad, border = survey.shares > 0.6, ((0, 0), (2, 2), (2, 2))
    image = np.pad(survey.image[broad], border, constant_values=COMPANDED_AIR)
    patches, _ = ndimage.label(ndimage.binary_opening(image < BODY_HU - 5, np.ones((1, 2, 2))), IN_PLANE)
    exposed = ndimage.binary_dilation(patches == patches[:, :1, :1], IN_PLANE, 2) & np.pad(survey.cavity[broad], border)
    return bool(np.median(exposed.sum((1, 2))) * survey.pixel_mm > 50)


def check_size(survey: Survey, is_whole: bool) -> None:
    """Refuses a head that only a wrong voxel size can explain. Part of a head may be as small as it likes."""
    width = float(np.ptp(np.argwhere(survey.cavity[survey.shares > 0.6].any(0)), axis=0).max() * survey.pixel_mm)
    height = 1.5 * float(survey.shares @ survey.grid.slab_mm)  # That of an ellipsoid with the same volume.
    narrowest, widest = WIDTH_RANGE_MM
    is_small = width < narrowest or height < MIN_HEIGHT_TO_WIDTH * width
    if width > widest or (is_whole and (is_small or height > MAX_HEIGHT_MM)):
        raise UnsuitableScanError(
            f"its header makes the brain {width:.0f} mm long and {height:.0f} mm high, and no head has that size; "
            "its pixel size or slice spacing is wrong"
        )


def is_empty_skull(survey: Survey) -> bool:
    """Whether a closed ring of bone, with no body around it, holds a head's worth of air in any slab."""
    air = survey.image < BODY_HU
    bone = ndimage.maximum_filter(survey.image > SOFT_TISSUE_HU[1] - 40, (1, 3, 3))
    hollows = [
        np.count_nonzero(ndimage.binary_fill_holes(ring) & empty) * (np.count_nonzero(~ring & ~empty) < 2 * ring.sum())
        for ring, empty in zip(bone, air, strict=True)
    ]
    return bool(max(hollows) * survey.pixel_mm**2 > 8000)

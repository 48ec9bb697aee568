"""Puts the checks together."""

from dataclasses import dataclass, replace

from brainbleed.imaging.scan import Scan
from brainbleed.quality import coverage
from brainbleed.quality.continuity import broken_slices, missing_slices
from brainbleed.quality.contrast import CONTRAST, has_enhanced_vessels
from brainbleed.quality.fidelity import MAX_NOISE_HU, Fidelity, image_faults, measure_fidelity
from brainbleed.quality.survey import Survey, UnsuitableScanError

EMPTY_SKULL = "The skull holds no brain tissue, as in a test object. The result says nothing about a patient."
ONLY_THE_HEAD = "The scan goes far beyond the head, and only the head was searched."


@dataclass(frozen=True)
class Assessment:
    """A scan with its limitations added, and what a choice between series needs to know of them."""

    scan: Scan
    has_contrast: bool
    has_poor_image: bool
    has_gaps: bool
    fidelity: Fidelity
    cavity_ml: float


def assess(scan: Scan) -> Assessment:
    """Refuses what is not a head CT, and finds what rules out a confident "no hemorrhage"."""
    low, high = int(scan.hu.min()), int(scan.hu.max())
    if low > -300 or high < 200:
        raise UnsuitableScanError(
            f"its values run from {low} to {high}, so they are not the Hounsfield units of a head CT, which has air "
            "near -1000 and bone over 200; it may be windowed, skull-stripped or an MRI"
        )
    survey = Survey(scan)
    if not survey.has_brain:
        if not coverage.is_empty_skull(survey):
            raise UnsuitableScanError("no head was found in it: nothing looks like a brain inside a skull")
        limited = replace(scan, limitations=[EMPTY_SKULL, *scan.limitations])
        return Assessment(limited, False, True, True, Fidelity(0, 0, 0), 0)

    is_side_cut_off = coverage.is_side_cut_off(survey)
    gaps = [
        *(coverage.CUT_OFF[end] for end in coverage.missing_ends(survey)),
        *["The head is only partly covered: a side of the brain is outside the field of view."] * is_side_cut_off,
        *(missing_slices(scan.grid) or broken_slices(survey)),
    ]
    coverage.check_size(survey, is_whole=not gaps)
    fidelity = measure_fidelity(survey)
    # Strong noise has specks as bright as vessels.
    has_contrast = fidelity.noise_hu < 2 * MAX_NOISE_HU and has_enhanced_vessels(survey)
    faults = image_faults(survey, fidelity)
    checked = replace(
        scan,
        limitations=[*gaps, *faults, *[CONTRAST] * has_contrast, *scan.limitations],
        warnings=scan.warnings + [ONLY_THE_HEAD] * bool(survey.head_heights),
        is_side_cut_off=is_side_cut_off,
        head_heights=survey.head_heights,
    )
    return Assessment(checked, has_contrast, bool(faults), bool(gaps), fidelity, survey.cavity_ml)

"""Chooses the series of a study that is best for finding blood."""

import re
from collections.abc import Sequence

from brainbleed.errors import InputError
from brainbleed.imaging.geometry import SUPERIOR
from brainbleed.imaging.scan import Scan
from brainbleed.quality.checks import UnsuitableScanError, check_scan
from brainbleed.readers.dicom_headers import Frame
from brainbleed.readers.dicom_stack import Stack

LOCALIZER, NOT_A_SCAN = "a localizer", "a dose page, screen capture or 8-bit picture"
NOT_ATTENUATION = {
    "PERFUSION",
    "MIP",
    "MINIP",
    "MIN_IP",
    "VRT",
    "SUBTRACTION",
    "EFF_ATOMIC_NUM",
    "ELECTRON_DENSITY",
    "MAT_SPECIFIC",
    "MAT_FRACTIONAL",
}
HOUNSFIELD_TYPES = {"", "HU", "US", "HU_MOD", "HOUNSFIELD", "HOUNSFIELD UNIT", "HOUNSFIELD UNITS", "HOUNSFIELD_UNITS"}
BODY_PARTS = re.compile(r"CHEST|THORAX|ABDOMEN|PELVIS|SPINE|LUNG|HEART|LIVER|KNEE|EXTREMITY")
# The bone and lung kernels of GE, Siemens, Philips and Canon.
SHARP_KERNEL = re.compile(r"BONE|EDGE|LUNG|SHARP|\b[A-Z]{1,2}[6-9]\d[A-Z]?\b|\bY[A-F]\b|\bFC(3[01]|5\d|8[01])\b")
CONTRAST = "The scan was made with contrast, which can look like blood or hide it."
SHARP = "The series has a bone kernel, whose noise can hide a bleed."


def group_stacks(frames: Sequence[Frame]) -> list[Stack]:
    by_series: dict[str, list[Stack]] = {}
    for frame in frames:
        stacks = by_series.setdefault(frame.series_uid, [])
        if stack := next((stack for stack in stacks if stack.accepts(frame)), None):
            stack.frames.append(frame)
        else:
            stacks.append(Stack(frame))
    return [stack for stacks in by_series.values() for stack in stacks]


def objection(stack: Stack) -> str | None:
    """What the headers say a stack is, if that is not a CT volume."""
    first = stack.first
    if first.image_type & {"LOCALIZER", "SCOUT"}:
        return LOCALIZER
    if first.modality not in ("CT", "OT", "SC", "SEG", "DOC"):
        return f"not a CT (its modality is {first.modality})"
    if first.modality != "CT" or not first.is_gray or first.image_type & {"DOSE_INFO", "SCREEN SAVE"}:
        return NOT_A_SCAN
    if kinds := (first.image_type & NOT_ATTENUATION) or ({first.rescale_type} - HOUNSFIELD_TYPES):
        return f"a derived map ({', '.join(sorted(kinds))}), not Hounsfield units"
    if not stack.has_geometry:
        return "without a usable position, orientation or pixel spacing"
    return None


def load_best(stacks: Sequence[Stack]) -> Scan:
    """Tries the stacks in the order of :func:`_rank`, until one shows a whole head."""
    reasons = {stack: reason for stack in stacks if (reason := objection(stack))}
    best: tuple[Stack, Scan] | None = None
    for stack in sorted((stack for stack in stacks if stack not in reasons), key=_rank):
        if best and (stack.has_contrast or _is_sharp(stack) or _is_body(stack) or _length(stack) <= _length(best[0])):
            continue
        try:
            scan = _load(stack, stacks)
        except UnsuitableScanError as error:
            reasons[stack] = f"unsuitable: {error}"
            continue
        if best is None or len(scan.limitations) < len(best[1].limitations):
            best = stack, scan
        if not scan.limitations:
            break
    if best is None:
        raise InputError("it has no head CT series: " + "; ".join(f"{_name(s)} is {reasons[s]}" for s in stacks[:6]))
    chosen, scan = best
    scan.series["others"] = [
        stack.summary() | {"reason": reasons.get(stack) or _shortcoming(stack, chosen)}
        for stack in stacks
        if stack is not chosen
    ]
    return scan


def _load(stack: Stack, study: Sequence[Stack]) -> Scan:
    scan = stack.load()
    check_scan(scan)
    if stack.has_contrast:
        scan.limitations.append(CONTRAST)
    if _is_sharp(stack):
        scan.limitations.append(SHARP)
    siblings = [s for s in study if s is not stack and s.first.series_uid == stack.first.series_uid]
    if left_out := sum(len(s.slices) for s in siblings if not objection(s) and _is_axial(s)):
        scan.limitations.append(f"{left_out} slices of the series have another angle or pixel size and were not read.")
    return scan


def _rank(stack: Stack) -> tuple:
    """Smaller is better."""
    return (
        _is_body(stack),
        stack.has_contrast,
        _is_sharp(stack),
        not _is_axial(stack),
        _length(stack) < 80,
        "DERIVED" in stack.first.image_type,
        round(abs(stack.grid.slice_mm - 5) * 2),
        -round(_length(stack)),
        stack.first.series_number or 0,
        stack.first.series_uid,
    )


def _shortcoming(stack: Stack, chosen: Stack) -> str:
    names = [
        "not a head",
        "with contrast",
        "a bone kernel",
        "not axial",
        "short",
        "derived",
        "further from 5 mm slices",
    ]
    worse = (name for name, its, ours in zip(names, _rank(stack), _rank(chosen), strict=False) if its > ours)
    return next(worse, "no better than the series used")


def _is_body(stack: Stack) -> bool:
    return bool(BODY_PARTS.search(stack.first.body_part))


def _is_sharp(stack: Stack) -> bool:
    return bool(SHARP_KERNEL.search(stack.first.kernel or stack.first.description.upper()))


def _is_axial(stack: Stack) -> bool:
    return bool(abs(stack.grid.normal @ SUPERIOR) > 0.7)


def _length(stack: Stack) -> float:
    return float(stack.grid.extents.sum())


def _name(stack: Stack) -> str:
    first = stack.first
    return " ".join(
        filter(None, ["series", str(first.series_number or ""), first.description and repr(first.description)])
    )

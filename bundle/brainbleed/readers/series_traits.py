"""What the headers say about a stack."""

import re

from brainbleed.imaging.geometry import SUPERIOR
from brainbleed.readers.dicom_stack import Stack

LOCALIZER, NOT_A_SCAN = "a localizer", "a dose page, screen capture or 8-bit picture"
NOT_ATTENUATION = {
    *("PERFUSION", "SUBTRACTION", "VRT", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"),
    *("MIP", "MINIP", "MIN_IP", "MAX_IP", "MAXIMUM", "MINIMUM", "STD_DEVIATION"),
    *("MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_MODIFIED", "MAT_VALUE_BASED"),
}
HOUNSFIELD_TYPE = re.compile(r"|US|HU|H\.U\.?|HU_MOD|HOUN\w*( UNITS?)?")
BODY_PARTS = re.compile(r"CHEST|THORAX|ABDOMEN|PELVIS|SPINE|LUNG|HEART|LIVER|KNEE|EXTREMITY")
# The bone and lung kernels of GE, Siemens (older, and from Hr56 on), Philips and Canon.
SHARP_KERNEL = re.compile(
    r"BONE|EDGE|LUNG|SHARP|\b[BHIJUV][6-9]\d[A-Z]?\b|\b[BHQU][A-Z](5[6-9]|[6-9]\d)[A-Z]?\b|\bY[A-F]\b"
    r"|\bFC(3\d|5\d|8\d)\b"
)
# A monoenergetic image looks like a conventional one near this energy.
USUAL_KEV, KEV_TOLERANCE = 70, 10
MATERIAL_REMOVED = 1000


def objection(stack: Stack) -> str | None:
    """What a stack is, if that is not a CT volume."""
    first = stack.first
    if first.image_type & {"LOCALIZER", "SCOUT"}:
        return LOCALIZER
    if first.modality not in ("CT", "OT", "SC", "SEG", "DOC"):
        return f"not a CT (its modality is {first.modality})"
    if first.is_aside or not first.is_gray:
        return NOT_A_SCAN
    kinds = first.image_type & NOT_ATTENUATION
    if kinds or not HOUNSFIELD_TYPE.fullmatch(first.rescale_type):
        return f"a derived map ({', '.join(sorted(kinds)) or first.rescale_type}), not Hounsfield units"
    if not stack.has_geometry:
        return "without a usable position, orientation or pixel spacing"
    return None


def is_body(stack: Stack) -> bool:
    return bool(BODY_PARTS.search(stack.first.body_part))


def is_sharp(stack: Stack) -> bool:
    return bool(SHARP_KERNEL.search(stack.first.kernel or stack.first.description.upper()))


def is_axial(stack: Stack) -> bool:
    return bool(abs(stack.grid.normal @ SUPERIOR) > 0.7)


def spectral_distance(stack: Stack) -> float:
    """How unlike a conventional image it is: 0 for one, and else 1 and more."""
    if stack.first.material:
        return MATERIAL_REMOVED
    return 0 if stack.first.energy_kev is None else 1 + abs(stack.first.energy_kev - USUAL_KEV)


def image_warnings(stack: Stack) -> list[str]:
    """Why the headers speak against judging this image."""
    warnings = ["The series has a bone kernel, whose noise can hide a bleed."] * is_sharp(stack)
    if stack.first.material:
        warnings.append("A material was removed from this dual-energy image, which can hide a bleed.")
    elif spectral_distance(stack) > 1 + KEV_TOLERANCE:
        warnings.append(f"The image is at {stack.first.energy_kev:g} keV, where blood and brain have other HU.")
    return warnings

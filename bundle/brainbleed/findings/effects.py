"""What the bleeds do to the brain, and the volumes to judge that by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from brainbleed.findings.lesions import Lesion, format_ml
from brainbleed.findings.location import BELOW_TENTORIUM
from brainbleed.findings.midline_shift import MidlineShift
from brainbleed.imaging.anatomy import Anatomy
from brainbleed.labels import INTRAPARENCHYMAL

EDEMA_FROM = 0.3
LARGE_CLOT_ML = 30
FIELDS = ("midline_shift_mm", "shifted_toward", "edema_ml", "ventricles_ml", "intracranial_ml", "ich_score_items")
ICH_ITEMS = {
    "clot_30_ml_or_more": "30 mL or more",
    "intraventricular": "in the ventricles",
    "infratentorial": "below the tentorium",
}


@dataclass(frozen=True, eq=False)
class Effects:
    """``edema`` is a mask on the scan's grid. What a scan does not show whole is None."""

    anatomy: Anatomy
    shift: MidlineShift | None
    edema: np.ndarray
    edema_ml: float
    ventricles_ml: float | None
    intracranial_ml: float | None


def find_edema(anatomy: Anatomy, mask: np.ndarray) -> np.ndarray:
    """The edema that touches a clot in the brain."""
    grid, is_clot = anatomy.grid, anatomy.grid.labels_from_scan(mask) == INTRAPARENCHYMAL
    if not is_clot.any():
        return np.zeros(mask.shape, np.uint8)
    parts, count = ndimage.label((anatomy.edema > EDEMA_FROM / 2) | is_clot, np.ones((3, 3, 3)))
    touches = np.bincount(parts[is_clot], minlength=count + 1) > 0
    edema = grid.to_scan(anatomy.edema * touches[parts], "bilinear", np.uint8, lambda plane: plane > EDEMA_FROM)
    for plane, blood in zip(edema, mask, strict=True):
        if plane.any():
            plane[blood > 0] = 0
    return edema


def effect_fields(effects: Effects | None, lesions: Sequence[Lesion]) -> dict[str, Any]:
    """Their part of ``result.json``. All are null for a model that does not know the anatomy."""
    if not effects:
        return dict.fromkeys(FIELDS)
    shift, volumes = effects.shift, (effects.edema_ml, effects.ventricles_ml, effects.intracranial_ml)
    values = [shift and shift.mm, shift and shift.toward, *(ml and round(ml, 1) for ml in volumes), _ich_items(lesions)]
    return dict(zip(FIELDS, values, strict=True))


def _ich_items(lesions: Sequence[Lesion]) -> dict[str, bool] | None:
    """The ICH score's three imaging items, for the largest clot in the brain."""
    if not (clots := [lesion for lesion in lesions if lesion.subtype == "intraparenchymal"]):
        return None
    in_ventricles = any(lesion.subtype == "intraventricular" for lesion in lesions)
    facts = clots[0].volume_ml >= LARGE_CLOT_ML, in_ventricles, clots[0].location in BELOW_TENTORIUM
    return dict(zip(ICH_ITEMS, facts, strict=True))


def describe_effects(result: Mapping[str, Any]) -> dict[str, str]:
    """What ``result.json`` says of them, in words, for the terminal, the report and the SR."""
    lines = {}
    if (shift := result.get("midline_shift_mm")) is not None:
        lines["Midline shift"] = f"{shift:.1f} mm" + (f" to the {side}" if (side := result["shifted_toward"]) else "")
    if in_ventricles := [lesion for lesion in result["lesions"] if lesion["subtype"] == "intraventricular"]:
        names = dict.fromkeys(name for lesion in in_ventricles for name in lesion.get("locations_ml") or ())
        listed = f" ({', '.join(names)})" * bool(names)
        lines["Blood in the ventricles"] = f"{format_ml(result['volume_ml']['intraventricular'])} mL{listed}"
    for key, name in (
        ("edema_ml", "Edema"),
        ("ventricles_ml", "Ventricles"),
        ("intracranial_ml", "Intracranial volume"),
    ):
        if volume := result.get(key):
            lines[name] = f"{volume:.0f} mL" if volume >= 10 else f"{format_ml(volume)} mL"
    if items := result.get("ich_score_items"):
        lines["ICH score's imaging items"] = "; ".join(
            f"{ICH_ITEMS[key]}: {'yes' if items[key] else 'no'}" for key in items
        )
    return lines

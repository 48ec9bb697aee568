"""What the bleeds do to the brain, and the volumes to judge that by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from brainbleed.findings.lesions import Lesion, format_ml
from brainbleed.findings.location import BELOW_TENTORIUM
from brainbleed.findings.midline_shift import MidlineShift
from brainbleed.imaging.anatomy import Anatomy

LARGE_CLOT_ML = 30
FIELDS = ("midline_shift_mm", "shifted_toward", "edema_ml", "ventricles_ml", "intracranial_ml", "ich_score_items")
ICH_ITEMS = {
    "clot_30_ml_or_more": "30 mL or more",
    "intraventricular": "in the ventricles",
    "infratentorial": "below the tentorium",
}


@dataclass(frozen=True, eq=False)
class Effects:
    """What a scan does not show whole is None."""

    anatomy: Anatomy
    shift: MidlineShift | None
    ventricles_ml: float | None
    intracranial_ml: float | None


def effect_fields(effects: Effects | None, lesions: Sequence[Lesion]) -> dict[str, Any]:
    """Their part of ``result.json``. All are null for a model that does not know the anatomy.

    ``edema_ml`` always is, since the network's edema is too far from radiologists'.
    """
    if not effects:
        return dict.fromkeys(FIELDS)
    shift, volumes = effects.shift, (effects.ventricles_ml, effects.intracranial_ml)
    values = [
        shift and shift.mm,
        shift and shift.toward,
        None,
        *(ml and round(ml, 1) for ml in volumes),
        _ich_items(lesions),
    ]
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

"""The rows of an output folder's tables."""

from pathlib import Path
from typing import Any

from brainbleed.findings.effects import ICH_ITEMS
from brainbleed.findings.identifiers import IDENTIFIERS
from brainbleed.findings.location import LOCATIONS
from brainbleed.labels import LABEL_NAMES
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.decisions import NOTE, is_accepted

VOLUMES = ("total", *LABEL_NAMES.values())
EFFECTS = ("midline_shift_mm", "shifted_toward", "ventricles_ml", "intracranial_ml")
MAIN = ("subtype", "side", "location")
SUMMARY_COLUMNS = [
    *("case", "input", "status", "finding", "hemorrhage", "complete", "probability"),
    *(f"{name}_ml" for name in VOLUMES),
    *("warnings", "error", "doubtful", "source"),
    *(f"main_{key}" for key in MAIN),
    *EFFECTS,
    *(f"ich_{item}" for item in ICH_ITEMS),
    *("edited", "accepted", "notes", "model"),
]
MEASURES = (
    *MAIN,
    "volume_ml",
    "confidence",
    "subtype_confidence",
    "mean_hu",
    "longest_diameter_mm",
    "thickness_mm",
    "abc2_ml",
)
LESION_COLUMNS = [
    *("case", "lesion", *MEASURES, "first_slice", "last_slice", "x_mm", "y_mm", "z_mm"),
    *(f"{name}_ml" for name in LOCATIONS),
    *("edited", "accepted"),
]
Row = dict[str, Any]


def result_row(record: CaseRecord) -> Row:
    result, manifest = record.result, record.manifest
    row = {"case": record.folder.name, "input": manifest.get("input"), "source": manifest.get("source")}
    try:
        largest = result["lesions"][0] if result["lesions"] else {}
        return (
            row
            | {"status": "done", "warnings": " ".join(result["warnings"]), "error": record.fault or record.failure}
            | {key: result[key] for key in ("finding", "hemorrhage", "complete", "probability")}
            | {f"{name}_ml": result["volume_ml"][name] for name in VOLUMES}
            | {"doubtful": len(result["doubtful"]) if "doubtful" in result else None}
            | {f"main_{key}": largest.get(key) for key in MAIN}
            | {key: result.get(key) for key in EFFECTS}
            | {f"ich_{item}": (result.get("ich_score_items") or {}).get(item) for item in ICH_ITEMS}
            | {"notes": " | ".join(each.text for each in record.decisions if each.kind == NOTE)}
            | {"model": "{name} {version}".format(**result["model"])}
            | _about(record)
        )
    except (AttributeError, KeyError, TypeError):
        return row | {"status": "damaged", "error": "its result.json is missing or damaged"}


def lesion_rows(record: CaseRecord) -> list[Row]:
    """Doubtful marks count in no volume, so they have no row."""
    try:
        return [
            {"case": record.folder.name, "lesion": number}
            | {key: lesion.get(key) for key in MEASURES}
            | dict(zip(("first_slice", "last_slice"), lesion["slices"], strict=True))
            | dict(zip(("x_mm", "y_mm", "z_mm"), lesion["center_lps_mm"], strict=True))
            | {f"{name}_ml": parts.get(name, 0) for name in LOCATIONS if (parts := lesion.get("locations_ml"))}
            | _about(record)
            for number, lesion in enumerate(record.result["lesions"], 1)
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        return []


def refusal_row(label: str, source: Path | str | None, error: str) -> Row:
    return {"input": label, "source": source and str(source), "status": "refused", "error": error}


def with_identifiers(columns: list[str], rows: list[Row]) -> list[str]:
    return columns + [name for name in IDENTIFIERS if any(name in row for row in rows)]


def _about(record: CaseRecord) -> Row:
    given = record.result.get("identifiers") or {}
    identifiers = {name: given[name] for name in IDENTIFIERS if name in given}
    return {"edited": bool(record.edits), "accepted": is_accepted(record.decisions), **identifiers}

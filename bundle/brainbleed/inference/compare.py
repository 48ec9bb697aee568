"""The change in volume between two scans of one patient."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError
from brainbleed.findings.result import SCHEMA_VERSION, format_ml
from brainbleed.labels import LABEL_NAMES
from brainbleed.writers.terminal import align

NAMES = ("total", *LABEL_NAMES.values())


def compare(before: str | Path, after: str | Path, model: str | Path = "default") -> dict[str, Any]:
    """Each side is a scan, which is segmented, or the folder or ``result.json`` of a result."""
    results = {"before": _result(before, model), "after": _result(after, model)}
    volumes = {}
    for name in NAMES:
        old, new = (result["volume_ml"][name] for result in results.values())
        percent = round(100 * (new - old) / old, 1) if old else None
        volumes[name] = {"before_ml": old, "after_ml": new, "change_ml": round(new - old, 3), "change_percent": percent}
    warnings = [f"{side.title()}: {warning}" for side, result in results.items() for warning in result["warnings"]]
    if results["before"]["model"] != results["after"]["model"]:
        warnings.append("The two results come from different models, which alone can change the volumes.")
    return {
        **{side: result["finding"] for side, result in results.items()},
        "complete": all(result["complete"] for result in results.values()),
        "volumes": volumes,
        "warnings": warnings,
    }


def format_comparison(comparison: Mapping[str, Any]) -> str:
    rows = [["", "before mL", "after mL", "change mL", "change"]]
    for name, row in comparison["volumes"].items():
        if name == "total" or row["before_ml"] or row["after_ml"]:
            percent = f"{row['change_percent']:+.0f}%" if row["before_ml"] else "new" if row["after_ml"] else ""
            rows.append(
                [name, format_ml(row["before_ml"]), format_ml(row["after_ml"]), f"{row['change_ml']:+.1f}", percent]
            )
    findings = [f"Before: {comparison['before']}", f"After:  {comparison['after']}", ""]
    return "\n".join([*findings, *align(rows, 1), *(f"Warning: {warning}" for warning in comparison["warnings"])])


def _result(source: str | Path, model: str | Path) -> Mapping[str, Any]:
    path = Path(source) / "result.json" if Path(source).is_dir() else Path(source)
    if path.suffix != ".json" or not path.is_file():
        # Two stored results are compared without loading these.
        from brainbleed.inference.segmenter import load_segmenter
        from brainbleed.readers import load_scan

        return load_segmenter(model)(load_scan(source))
    try:
        result = json.loads(path.read_bytes())
        is_valid = result["schema_version"] == SCHEMA_VERSION and {"finding", "complete", "warnings", "model"} <= set(
            result
        )
        if is_valid and all(result["volume_ml"][name] >= 0 for name in NAMES):
            return result
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{path}: it is not a result.json of schema version {SCHEMA_VERSION}")

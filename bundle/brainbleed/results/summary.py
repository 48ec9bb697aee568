"""``summary.csv``: a row for each result in an output folder, and for each study that was refused."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from brainbleed.files import KEPT_FOLDER, STATE_FOLDER, file_digest, read_json, write_json
from brainbleed.labels import LABEL_NAMES
from brainbleed.readers import Study
from brainbleed.results.case_record import CaseRecord, set_aside
from brainbleed.writers.tables import read_cell, write_csv

SUMMARY, FORMAT_VERSION = "summary.csv", 1
COLUMNS = [
    *("case", "input", "status", "finding", "hemorrhage", "complete", "probability"),
    *(f"{name}_ml" for name in ("total", *LABEL_NAMES.values())),
    *("warnings", "error", "doubtful", "source"),
]


def result_row(record: CaseRecord) -> dict[str, Any]:
    result, manifest = record.result, record.manifest
    row = {"case": record.folder.name, "input": manifest.get("input"), "source": manifest.get("source")}
    try:
        return (
            row
            | {"status": "done", "warnings": " ".join(result["warnings"]), "error": record.failure}
            | {key: result[key] for key in ("finding", "hemorrhage", "complete", "probability")}
            | {f"{name}_ml": result["volume_ml"][name] for name in ("total", *LABEL_NAMES.values())}
            | {"doubtful": len(result["doubtful"]) if "doubtful" in result else None}
        )
    except (KeyError, TypeError):
        return row | {"status": "damaged", "error": "its result.json is missing or damaged"}


def refusal_row(label: str, source: Path | str | None, error: str) -> dict[str, Any]:
    return {"input": label, "source": source and str(source), "status": "refused", "error": error}


class Summary:
    """Refusals have no folder, so a ledger keeps them. Call it only under the output folder's lock."""

    def __init__(self, root: Path) -> None:
        self.path, self._ledger = root / SUMMARY, root / STATE_FOLDER / "ledger.json"

    def add_refusal(self, label: str, source: Path, error: str) -> None:
        ledger = self._read_ledger()
        others = [row for row in ledger["refusals"] if not _is_same(row, label, source)]
        write_json(self._ledger, ledger | {"refusals": [*others, refusal_row(label, source, error)]})

    def drop_refusals(self, study: Study) -> None:
        ledger = self._read_ledger()
        others = [row for row in ledger["refusals"] if not _is_same(row, study.label, study.source)]
        if others != ledger["refusals"]:
            write_json(self._ledger, ledger | {"refusals": others})

    def write(self, records: Sequence[CaseRecord]) -> Path | None:
        """Returns where the last summary went, if it was not as we had written it."""
        ledger = self._read_ledger()
        rows = [result_row(record) for record in sorted(records, key=lambda record: record.folder.name)]
        for row in rows:
            if not row["input"]:
                row["input"] = row["source"] = ledger["inputs"].get(row["case"])
        write_csv(new := self._ledger.with_name(SUMMARY), [*rows, *ledger["refusals"]], COLUMNS)
        found = file_digest(self.path) if self.path.is_file() else None
        is_ours = found in ledger["summaries"]
        # Both count as ours, since a kill may come before or after the new one is in place.
        write_json(self._ledger, ledger | {"summaries": [found] * is_ours + [file_digest(new)]})
        moved = set_aside(self.path, self.path.with_name(KEPT_FOLDER)) if found and not is_ours else None
        new.replace(self.path)
        return moved

    def _read_ledger(self) -> dict[str, Any]:
        """Without one, a summary that is there already supplies the refusals, and the inputs of older results."""
        if ledger := read_json(self._ledger):
            return ledger
        rows: list[dict[str, str]] = []
        if self.path.is_file():
            with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
                rows = [{key: read_cell(row.get(key) or "") for key in COLUMNS} for row in csv.DictReader(file)]
        return {
            "format_version": FORMAT_VERSION,
            "refusals": [refusal_row(r["input"], r["source"], r["error"]) for r in rows if r["status"] == "refused"],
            "inputs": {row["case"]: row["input"] for row in rows if row["case"]},
            "summaries": [],
        }


def _is_same(refusal: dict[str, Any], label: str, source: Path) -> bool:
    """A refusal also gives way to a result from a folder in it or around it, as when a missing input has arrived."""
    if not refusal["source"]:
        return Path(label).is_relative_to(re.sub(r" \(study \d+\)$", "", refusal["input"]))
    return source.is_relative_to(refusal["source"]) or (
        refusal["input"] == label and Path(refusal["source"]).is_relative_to(source)
    )

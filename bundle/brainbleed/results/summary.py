"""An output folder's tables and its page, which cover each result in it and each study that was refused."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from brainbleed.files import KEPT_FOLDER, STATE_FOLDER, file_digest, read_json, write_json
from brainbleed.readers import Study
from brainbleed.results.case_record import CaseRecord, set_aside
from brainbleed.results.index import INDEX, index_page
from brainbleed.results.rows import (
    LESION_COLUMNS,
    SUMMARY_COLUMNS,
    Row,
    lesion_rows,
    refusal_row,
    result_row,
    with_identifiers,
)
from brainbleed.writers.tables import read_cell, write_csv

SUMMARY, LESIONS, FORMAT_VERSION = "summary.csv", "lesions.csv", 1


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

    def rows(self, records: Sequence[CaseRecord]) -> list[Row]:
        ledger, rows = self._read_ledger(), [result_row(record) for record in records]
        for row in rows:
            if not row["input"]:
                row["input"] = row["source"] = ledger["inputs"].get(row["case"])
        return [*rows, *ledger["refusals"]]

    def write(self, records: Sequence[CaseRecord], with_page: bool) -> list[Path]:
        """Returns where the last files went that were not as we had written them."""
        ledger, root, state = self._read_ledger(), self.path.parent, self._ledger.parent
        rows, lesions = self.rows(records), [row for record in records for row in lesion_rows(record)]
        write_csv(state / SUMMARY, rows, with_identifiers(SUMMARY_COLUMNS, rows))
        write_csv(state / LESIONS, lesions, with_identifiers(LESION_COLUMNS, rows))
        names = [SUMMARY, LESIONS]
        if with_page or INDEX in ledger.get("written", {}):
            (state / INDEX).write_bytes(index_page(root, rows))
            names.append(INDEX)
        return self.publish(names)

    def publish(self, names: Sequence[str]) -> list[Path]:
        """Moves files from the hidden folder into place. Any that a person has changed there is set aside."""
        ledger, root, state = self._read_ledger(), self.path.parent, self._ledger.parent
        written, in_the_way = ledger.get("written", {}), []
        for name in names:
            found = file_digest(root / name) if (root / name).is_file() else None
            is_ours = found in written.get(name, ())
            # Both count as ours, since a kill may come before or after the new one is in place.
            written[name] = [found] * is_ours + [file_digest(state / name)]
            in_the_way += [root / name] * ((root / name).exists() and not is_ours)
        write_json(self._ledger, ledger | {"written": written})
        moved = [set_aside(path, root / KEPT_FOLDER) for path in in_the_way]
        for name in names:
            (state / name).replace(root / name)
        return moved

    def _read_ledger(self) -> dict[str, Any]:
        """Without one, a summary that is there already supplies the refusals, and the inputs of older results."""
        if ledger := read_json(self._ledger):
            return ledger
        rows: list[dict[str, str]] = []
        if self.path.is_file():
            with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
                rows = [{key: read_cell(row.get(key) or "") for key in SUMMARY_COLUMNS} for row in csv.DictReader(file)]
        return {
            "format_version": FORMAT_VERSION,
            "refusals": [refusal_row(r["input"], r["source"], r["error"]) for r in rows if r["status"] == "refused"],
            "inputs": {row["case"]: row["input"] for row in rows if row["case"]},
        }


def _is_same(refusal: dict[str, Any], label: str, source: Path) -> bool:
    """A refusal also gives way to a result from a folder in it or around it, as when a missing input has arrived."""
    if not refusal["source"]:
        return Path(label).is_relative_to(re.sub(r" \(study \d+\)$", "", refusal["input"]))
    return source.is_relative_to(refusal["source"]) or (
        refusal["input"] == label and Path(refusal["source"]).is_relative_to(source)
    )

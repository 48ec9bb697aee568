"""A review of one output folder: its pages, and what the reader decides on them."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError
from brainbleed.files import digest
from brainbleed.findings.measuring import Reading
from brainbleed.inference.segmenter import Segmenter, load_segmenter
from brainbleed.labels import SUBTYPES
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.decisions import ACCEPT, NOTE, Decision, is_accepted
from brainbleed.results.index import in_order_of_need, index_page, link_to
from brainbleed.results.revisions import RevisableFolder
from brainbleed.results.rows import result_row
from brainbleed.results.stored import measure_again, source_study
from brainbleed.review.edits import apply_edit
from brainbleed.weights import SHIPPED_MODELS, load_model
from brainbleed.writers.case_files import GROUPS, REPORT
from brainbleed.writers.pages import render

MAX_NOTE = 2000
READINGS_KEPT = 3


class Desk:
    """An edit is measured with the anatomy, so the model reads a scan in the background while its page is open.

    Args:
        root: the output folder.
        model: weights that are not shipped, if they made the results.
    """

    def __init__(self, root: Path, model: str | Path | None = None) -> None:
        self.output = RevisableFolder.existing(root, {"report"})
        self._models = [load_model(model)] if model else []
        self._order: dict[str, None] = {}  # Fixed as studies are first seen, so that an edit moves none.
        self._one_at_a_time, self._reader = threading.Lock(), ThreadPoolExecutor(1)
        self._reading = lru_cache(READINGS_KEPT)(self._start_reading)
        self._segmenter, self._latest = cache(self._load_segmenter), ""

    def index(self) -> bytes:
        with self._one_at_a_time:
            return index_page(self.output.root, self.output.rows(), is_served=True)

    def record(self, case: str) -> CaseRecord | None:
        """``case`` comes from a request, so it is only ever compared with the names in the folder."""
        folder = next((entry for entry in self.output.root.iterdir() if entry.name == case), None)
        return CaseRecord.read(folder) if folder and not folder.is_symlink() else None

    def page(self, record: CaseRecord) -> bytes:
        if (row := result_row(record))["status"] != "done" or record.fault:
            raise InputError(record.fault or f"{record.folder}: {row['error']}")
        if not record.manifest:
            raise InputError(f"{record.folder}: version 0.3 made this result; segment its scan again to review it")
        self._latest = record.folder.name
        with self._one_at_a_time:
            record = self._with_files(record, {"report"})
            rows = {row["case"]: row for row in in_order_of_need(self.output.rows()) if row["status"] == "done"}
            self._order |= dict.fromkeys(rows)
        self._reading(*_key(record))
        order = [case for case in self._order if case in rows]
        at = order.index(record.folder.name)
        waiting = [case for case in order[at + 1 :] + order[:at] if not rows[case]["accepted"]]
        links = {"previous": order[:at][-1:], "next": order[at + 1 :], "next_waiting": waiting}
        panel = render(
            "review.html",
            **{name: f".{link_to(cases[0])}" if cases else None for name, cases in links.items()},
            left=len(waiting) + (not row["accepted"]),
            state=state_of(record),
            decisions=record.decisions,
            accepted=is_accepted(record.decisions),
            subtypes=list(SUBTYPES.values()),
            lesion_count=len(record.result["lesions"]),
            max_note=MAX_NOTE,
        )
        return (record.folder / REPORT).read_bytes().replace(b"</body>", panel + b"</body>")

    def decide(self, record: CaseRecord, request: Mapping[str, Any]) -> None:
        kind, text = request.get("kind"), request.get("text")
        if request.get("state") != state_of(record):
            raise InputError("the study has changed since this page was opened; load the page again")
        self._latest = record.folder.name
        with self._one_at_a_time:
            if kind == ACCEPT:
                if not is_accepted(record.decisions):
                    self.output.decide(record, Decision(ACCEPT, "The result was accepted."))
            elif kind == NOTE and isinstance(text, str) and 0 < len(text.strip()) <= MAX_NOTE:
                self.output.decide(record, Decision(NOTE, text.strip()))
            elif kind in ("drop", "subtype", "take"):
                self.output.revise(record, *apply_edit(record, self._read(record), request))
            elif kind == "undo":
                self._with_files(self.output.undo(record), record.groups & {"dicom", "probabilities"})
            else:
                raise InputError(f"that is no decision, or the note is empty or over {MAX_NOTE} characters")
            self.output.write_summary()

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _with_files(self, record: CaseRecord, groups: set[str]) -> CaseRecord:
        if all((record.folder / name).is_file() for group in groups for name in GROUPS[group]):
            return record
        output = RevisableFolder(self.output.root, groups)
        record = output.revise(record, measure_again(record, self._read(record)))
        if record.failure:
            raise InputError(f"{record.folder}: {record.failure}")
        return record

    def _read(self, record: CaseRecord) -> Reading:
        """One that was passed over or has failed is tried again, since the scan's disk may be back."""
        with suppress(InputError):
            if reading := self._reading(*_key(record)).result():
                return reading
        self._reading.cache_clear()
        return self._reading(*_key(record), True).result()  # type: ignore[return-value]

    def _start_reading(self, folder: Path, sha256: str, _: tuple, is_needed: bool = False) -> Future[Reading | None]:
        def read() -> Reading | None:
            # A reader who has gone on must not wait behind the scans that they have left.
            if not (record := CaseRecord.read(folder)) or not (is_needed or self._latest == folder.name):
                return None
            return self._segmenter(sha256).read(source_study(record)[1])

        return self._reader.submit(read)

    def _load_segmenter(self, sha256: str) -> Segmenter:
        for model in chain(self._models, map(load_model, SHIPPED_MODELS)):
            if model.sha256 == sha256:
                return load_segmenter(model.path)
        raise InputError(
            "this result is from weights that are not shipped; start the review with --model and their file"
        )


def _key(record: CaseRecord) -> tuple[Path, str, tuple]:
    return record.folder, record.result["model"]["sha256"], (*record.scan_key, record.manifest.get("source"))


def state_of(record: CaseRecord) -> str:
    return digest([record.result, repr(record.decisions)])

"""Stores what a person decides about a result, so that it can be undone."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brainbleed.errors import InputError
from brainbleed.files import KEPT_FOLDER
from brainbleed.findings.result import Result
from brainbleed.results.case_record import CaseRecord, set_aside, write_manifest
from brainbleed.results.decisions import EDITS, Decision, write_decisions
from brainbleed.results.history import UNCHANGED_BY_EDITS, keep_before_edit, stage_before_last_edit
from brainbleed.results.output_folder import OutputFolder, record_in
from brainbleed.writers.case_files import GROUPS, MASK, CaseFiles


class RevisableFolder(OutputFolder):
    """Each change is refused if the study's folder is no longer as the given ``record`` has it."""

    def revise(self, record: CaseRecord, result: Result, decision: Decision | None = None) -> CaseRecord:
        """Puts ``result`` into a folder. With a ``decision``, what was there goes into the folder's history."""
        result = self._identified(result, record)
        groups = self._groups(result.scan, result, record)
        same = (groups & UNCHANGED_BY_EDITS if decision else groups) - record.lacks(groups, result.scan)
        staying = {
            name: checksum
            for name, checksum in record.manifest["files"].items()
            if any(name in GROUPS[group] for group in same)
        }
        with self._staging() as staged:
            failure = CaseFiles(result, record.folder.name).write(staged, groups - same)
            write_manifest(staged, record.manifest["input"], result, staying, groups, failure)
            with self._unchanged(record):
                if decision:
                    write_decisions(staged, [*record.decisions, decision])
                    keep_before_edit(record)
                return record_in(self._update(record.folder, staged))

    def decide(self, record: CaseRecord, decision: Decision) -> CaseRecord:
        """Saves a decision that changes no mask."""
        with self._unchanged(record):
            write_decisions(record.folder, [*record.decisions, decision])
            return record_in(record.folder)

    def undo(self, record: CaseRecord) -> CaseRecord:
        """Takes back the last decision."""
        with self._staging() as staged, self._unchanged(record):
            if not record.decisions:
                raise InputError(f"{record.folder}: there is no decision to undo")
            *earlier, last = record.decisions
            if last.kind not in EDITS:
                write_decisions(record.folder, earlier)
                return record_in(record.folder)
            restored = stage_before_last_edit(record, staged)
            write_decisions(staged, earlier)
            if last.kind == "mask" and (record.folder / MASK).is_file():
                set_aside(Path(shutil.copy(record.folder / MASK, staged.parent)), record.folder / KEPT_FOLDER)
            self._update(record.folder, staged)
            shutil.rmtree(restored)
            return record_in(record.folder)

    @contextmanager
    def _unchanged(self, record: CaseRecord) -> Iterator[None]:
        """The lock, if the folder is still as ``record`` has it."""
        with self._locked():
            if record.fault or CaseRecord.read(record.folder) != record:
                raise InputError(record.fault or f"{record.folder}: it has just been changed by another run; try again")
            yield

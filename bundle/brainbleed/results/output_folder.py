"""An output folder, which only grows, also when runs overlap or are killed."""

import os
import shutil
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from brainbleed.errors import InputError
from brainbleed.files import KEPT_FOLDER, STAGING_PREFIX, STATE_FOLDER, read_json
from brainbleed.findings.identifiers import identifiers_of
from brainbleed.findings.measuring import Reading
from brainbleed.findings.result import Result
from brainbleed.imaging.scan import Scan
from brainbleed.readers import Study
from brainbleed.results.case_record import (
    MANIFEST,
    CaseRecord,
    findings_digest,
    move_into,
    scan_key,
    write_manifest,
)
from brainbleed.results.decisions import DECISIONS
from brainbleed.results.index import INDEX
from brainbleed.results.rows import Row, result_row
from brainbleed.results.stored import measure_again
from brainbleed.results.summary import LESIONS, SUMMARY, Summary
from brainbleed.writers.case_files import MASK, OPTIONAL_GROUPS, OUR_FILES, RESULT, CaseFiles, basic_groups
from brainbleed.writers.tables import write_csv

# The summary is written after each study, unless that would take more than this share of the time.
SUMMARY_TIME_SHARE = 0.05


class OutputFolder:
    """Gives each study a folder in ``root``, with the ``extras`` among its files.

    Files are made in a staging folder, and moved in under a lock that all runs share.
    """

    def __init__(self, root: Path, extras: set[str], identifiers: bool = False) -> None:
        if blocker := next((path for path in (root, *root.parents) if path.is_file()), None):
            raise InputError(f"{blocker}: this is a file, and the output needs a folder")
        self.root, self.extras, self.identifiers, self.summary = root, extras, identifiers, Summary(root)
        self._state = root / STATE_FOLDER
        self._records: dict[str, tuple[tuple, CaseRecord | None]] = {}
        self._owners: dict[Path, Path] = {}
        self._next_summary = 0.0

    @classmethod
    def existing(cls, root: Path, extras: Collection[str] = ()) -> Self:
        if not (root.is_dir() and any(CaseRecord.read(entry) for entry in root.iterdir())):
            raise InputError(f"{root}: it holds no results; give the folder that `brainbleed segment -o` wrote")
        return cls(root, set(extras))

    @property
    def is_in_use(self) -> bool:
        return self._state.exists() or (self.root / SUMMARY).exists()

    def finished(self, study: Study, scan: Scan, model: Mapping[str, str]) -> CaseRecord | None:
        """The folder that has this scan's result by this model, with all the files that are asked for."""
        if not self._state.exists():
            return None
        with self._locked():
            record = self._earlier(study, scan, model, set())
            if not (record and record.is_made_by(scan, model)) or result_row(record)["status"] != "done":
                return None
            if record.failure or record.lacks(self._groups(scan, record.result, record), scan):
                return None
            if self.identifiers and not record.result.get("identifiers"):
                return None
            self._accept(study, record.folder)
            return record

    def latest(self, study: Study, scan: Scan, model: Mapping[str, str]) -> CaseRecord | None:
        """The folder of this scan's result by this model."""
        if not self._state.exists():
            return None
        with self._locked():
            record = self._earlier(study, scan, model, set())
        return record if record and record.manifest and record.is_by_model(model) else None

    def store_reading(self, study: Study, reading: Reading, own: Result | None = None) -> CaseRecord:
        """Stores the model's ``own`` result, unless a person has reviewed that. Then files are made from theirs."""
        record = self.latest(study, reading.scan, reading.model)
        if record and record.is_reviewed and (record.folder / MASK).is_file() and not record.is_edited(MASK):
            return self.store(study, measure_again(record, reading))
        return self.store(study, own or reading.result())

    def store(self, study: Study, result: Result) -> CaseRecord:
        """Updates the scan's folder, unless that would take the place of a person's changes; else makes a new one."""
        scan, passed_over = result.scan, set[Path]()
        while True:
            with self._locked():
                earlier = self._earlier(study, scan, result.model, passed_over)
                case = earlier.folder.name if earlier else self._free_name(study.case)
            if (
                earlier
                and earlier.is_reviewed
                and not (earlier.is_by_model(result.model) and earlier.edits == result.edits)
            ):
                passed_over.add(earlier.folder)
                continue
            result = self._identified(result, earlier)
            kept = earlier if earlier and earlier.manifest.get("findings") == findings_digest(result) else None
            groups = self._groups(scan, result, earlier)
            with self._staging() as staged:
                failure = CaseFiles(result, case).write(staged, kept.lacks(groups, scan) if kept else groups)
                write_manifest(staged, study.label, result, kept.manifest["files"] if kept else {}, groups, failure)
                with self._locked():
                    is_same_name = earlier or "report" not in groups or self._free_name(study.case) == case
                    if self._earlier(study, scan, result.model, passed_over) != earlier or not is_same_name:
                        continue  # Another run has just written this scan, or taken its name.
                    if earlier and _would_lose_edits(earlier, staged):
                        passed_over.add(earlier.folder)
                        continue
                    folder = self._update(earlier.folder, staged) if earlier else self._create(study.case, staged)
                    self._accept(study, folder)
                    return record_in(folder)

    def records(self) -> list[CaseRecord]:
        with self._locked():
            return self._read_records()

    def rows(self) -> list[Row]:
        with self._locked():
            return self.summary.rows(self._read_records())

    def refuse(self, label: str, source: Path, error: str) -> None:
        with self._locked():
            self.summary.add_refusal(label, source, error)

    def write_summary(self, if_quick: bool = False) -> list[Path]:
        """Returns where the last tables went, if a person had changed them."""
        if if_quick and time.monotonic() < self._next_summary:
            return []
        with self._locked():
            start = time.monotonic()
            moved = self.summary.write(self._read_records(), "report" in self.extras)
            self._next_summary = start + (time.monotonic() - start) / SUMMARY_TIME_SHARE
            return moved

    def write_table(self, name: str, rows: Sequence[Row], columns: Sequence[str]) -> Path:
        with self._locked():
            write_csv(self._state / name, rows, columns)
            self.summary.publish([name])
        return self.root / name

    def _groups(self, scan: Scan, result: Mapping[str, Any], earlier: CaseRecord | None) -> set[str]:
        return basic_groups(scan, result) | self.extras | (earlier.groups & OPTIONAL_GROUPS if earlier else set())

    def _identified(self, result: Result, earlier: CaseRecord | None) -> Result:
        is_wanted = self.identifiers or (earlier and earlier.result.get("identifiers"))
        return replace(result, identifiers=identifiers_of(result.scan)) if is_wanted else result

    def _accept(self, study: Study, folder: Path) -> None:
        self._owners[folder] = study.source
        self.summary.drop_refusals(study)

    def _earlier(self, study: Study, scan: Scan, model: Mapping[str, str], passed_over: set[Path]) -> CaseRecord | None:
        """The folder of the same voxels from the same place or under the same name; the most current of several."""
        records = [
            record
            for record in self._read_records()
            if record.scan_key == scan_key(scan)
            and record.folder not in passed_over
            and self._owners.get(record.folder, study.source) == study.source
            and (record.is_from(study) or record.is_named_for(study))
        ]
        return max(records, key=lambda r: (r.is_made_by(scan, model), r.is_from(study), r.folder.name), default=None)

    def _read_records(self) -> list[CaseRecord]:
        """A folder is read again only when its ``result.json`` or its list of files has changed."""
        known, self._records = self._records, {}
        for entry in os.scandir(self.root):
            if entry.is_dir(follow_symlinks=False):
                stamp = (_stamp(entry.path), *(_stamp(f"{entry.path}/{name}") for name in (RESULT, DECISIONS)))
                is_known = entry.name in known and known[entry.name][0] == stamp
                self._records[entry.name] = (
                    known[entry.name] if is_known else (stamp, CaseRecord.read(Path(entry.path)))
                )
        return [record for name in sorted(self._records) if (record := self._records[name][1])]

    def _free_name(self, case: str) -> str:
        """Names are compared without case, since the folder may be copied to a system that ignores it."""
        taken = {
            entry.name.casefold()
            for entry in self.root.iterdir()
            if not (entry.name.startswith(case) and _is_empty_folder(entry))
        }
        taken |= {SUMMARY, LESIONS, INDEX, KEPT_FOLDER}
        return next(name for n in count(1) if (name := f"{case}_{n}" if n > 1 else case).casefold() not in taken)

    def _create(self, case: str, staged: Path) -> Path:
        name = self._free_name(case)
        with suppress(FileNotFoundError):
            (self.root / name).rmdir()
        return staged.rename(self.root / name)

    def _update(self, folder: Path, staged: Path) -> Path:
        """Once the files are in ``ready``, the next run finishes moving them if this one is killed."""
        (self._state / "ready").mkdir(exist_ok=True)
        staged.rename(self._state / "ready" / folder.name)
        self._finish_updates()
        return folder

    def _finish_updates(self) -> None:
        for ready in self._state.glob("ready/*"):
            if (ready / MANIFEST).exists() and (self.root / ready.name).is_dir():
                move_into(self.root / ready.name, ready)
            shutil.rmtree(ready)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._state.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise InputError(f"cannot write to {self.root}: {error.strerror or error}") from None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._writing(), FileLock(self._state / "lock"):
            self._finish_updates()
            if not self._records:
                self._restore_displaced()
            yield

    def _restore_displaced(self) -> None:
        """Version 0.3 moved a folder away before it replaced it, and a kill could leave it there."""
        for displaced in self.root.glob(f"{STAGING_PREFIX}*/*.old"):
            if not (self.root / displaced.stem).exists():
                displaced.rename(self.root / displaced.stem)

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        """A new folder, which holds a lock of its own while its run lives. Those of dead runs are removed."""
        home = self._state / f"staging-{uuid.uuid4().hex[:12]}"
        alive = FileLock(home / "lock")
        with self._locked():
            for other in self._state.glob("staging-*"):
                with suppress(Timeout, FileNotFoundError):
                    with FileLock(other / "lock", timeout=0):
                        pass
                    shutil.rmtree(other, ignore_errors=True)
            (home / "files").mkdir(parents=True)
            alive.acquire()
        try:
            with self._writing():
                yield home / "files"
        finally:
            alive.release()
            shutil.rmtree(home, ignore_errors=True)


def record_in(folder: Path) -> CaseRecord:
    record = CaseRecord.read(folder)
    assert record
    return record


def _would_lose_edits(earlier: CaseRecord, staged: Path) -> bool:
    old, new = earlier.manifest.get("files", {}), read_json(staged / MANIFEST)["files"]
    return any(earlier.is_edited(name) for name in OUR_FILES if new.get(name) != old.get(name))


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116  This runs for every folder of a cohort, and pathlib is slow.
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and not any(path.iterdir())

"""``history/N`` holds a result's files as they were before its edit number N. So ``history/1`` is the model's own."""

import shutil
from pathlib import Path

from brainbleed.errors import InputError
from brainbleed.files import HISTORY_FOLDER, atomic
from brainbleed.results.case_record import MANIFEST, CaseRecord
from brainbleed.writers.case_files import GROUPS, MASK, OUR_FILES, RESULT

UNCHANGED_BY_EDITS = {"image", "probabilities", "anatomy"}
_CHANGING = [name for name in OUR_FILES if not any(name in GROUPS[group] for group in UNCHANGED_BY_EDITS)]


def keep_before_edit(record: CaseRecord) -> None:
    target = record.folder / HISTORY_FOLDER / str(len(record.edits) + 1)
    shutil.rmtree(target, ignore_errors=True)  # Left by an edit that was undone or killed.
    with atomic(target) as staged:
        staged.mkdir()
        _copy([MANIFEST, *(name for name in _CHANGING if not record.is_edited(name))], record.folder, staged)


def stage_before_last_edit(record: CaseRecord, staged: Path) -> Path:
    """Returns the folder that the files came from."""
    earlier = CaseRecord.read(source := record.folder / HISTORY_FOLDER / str(len(record.edits)))
    if not earlier or any(not (source / name).is_file() or earlier.is_edited(name) for name in (MASK, RESULT)):
        raise InputError(f"{source}: the earlier mask is missing or changed there, so this edit cannot be undone")
    _copy([MANIFEST, *(name for name in _CHANGING if not earlier.is_edited(name))], source, staged)
    return source


def _copy(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)

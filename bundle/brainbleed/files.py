"""Writing so that a file or folder appears whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

STAGING_PREFIX = ".partial-"


@contextmanager
def atomic(target: Path, replace_folder: bool = False) -> Iterator[Path]:
    """Yields a path to create a file or folder at. It takes the place of ``target`` if the block succeeds.

    A folder that has something in it is replaced only with ``replace_folder``.
    """
    staging = target.parent / f"{STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
    staging.mkdir(parents=True)
    try:
        yield staging / target.name
        if replace_folder and target.is_dir():
            target.replace(staging / f"{target.name}.old")
        (staging / target.name).replace(target)
    finally:
        shutil.rmtree(staging)


def unfinished_writes(folder: Path) -> dict[str, list[Path]]:
    """The staging folders that killed runs have left, by their target's name. None holds anything but a new copy."""
    found: dict[str, list[Path]] = {}
    for staging in folder.glob(f"{STAGING_PREFIX}*"):
        if len(entries := list(staging.glob("*"))) == 1:
            found.setdefault(entries[0].name, []).append(staging)
    return found


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as staged:
        staged.write_text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")

"""Writing so that a file or folder appears whole or not at all."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

STAGING_PREFIX, STATE_FOLDER = ".partial-", ".brainbleed"
# In a result's folder: the volumes that we write, and the subfolders for files that made way for newer ones.
RESULT_VOLUMES = tuple(f"{name}.nii.gz" for name in ("mask", "image", "probability", "doubtful", "anatomy"))
KEPT_FOLDER, HISTORY_FOLDER = "kept", "history"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a path to create a file or folder at. It takes the place of ``target`` if the block succeeds."""
    staging = target.parent / f"{STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
    staging.mkdir(parents=True)
    try:
        yield staging / target.name
        (staging / target.name).replace(target)
    finally:
        shutil.rmtree(staging)


def is_our_output(path: Path) -> bool:
    """Whether a file or folder is one that we wrote among results, and so no scan to read."""
    if path.name.startswith((STAGING_PREFIX, STATE_FOLDER)):
        return True
    return path.name in (*RESULT_VOLUMES, KEPT_FOLDER, HISTORY_FOLDER) and "brainbleed_version" in read_json(
        path.with_name("result.json")
    )


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(content: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing, or holds no JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as staged:
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        staged.write_text(text, encoding="utf-8", errors="backslashreplace")  # A path may not be valid Unicode.

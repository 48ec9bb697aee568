"""Lists the files of a folder tree or a zip. A zip is read in place and never unpacked."""

import os
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from brainbleed.errors import InputError, first_line
from brainbleed.readers.limits import MAX_FILES, MAX_UNPACKED_BYTES

File: TypeAlias = Path | zipfile.Path


def is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def open_zip(path: Path) -> zipfile.ZipFile:
    """Opens a zip that is within the limits. ``zipfile`` never yields more than a member's stated size."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"the zip is truncated or damaged ({first_line(error)})") from None
    members = archive.infolist()
    _check_count(len(members))
    if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to {size / 1024**3:.0f} GB; the limit is {MAX_UNPACKED_BYTES // 1024**3} GB")
    if any(member.flag_bits & 1 for member in members):
        raise InputError("the zip is protected by a password; unpack it first")
    return archive


def list_zip(path: Path) -> list[File]:
    archive = open_zip(path)
    return [zipfile.Path(archive, name) for name in sorted(set(archive.namelist())) if not name.endswith("/")]


def list_folder(folder: Path) -> list[Path]:
    files = list(islice(_walk(folder), MAX_FILES + 1))
    _check_count(len(files))
    return sorted(files)


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        yield from (path for name in names if (path := Path(parent, name)).is_file())


def _check_count(count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"it holds more than {MAX_FILES:,} files, which is the limit for one scan")

"""Lists the files of a folder tree and of the zips in it. A zip is read in place and never unpacked."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from brainbleed.errors import InputError, first_line
from brainbleed.readers.limits import MAX_FILES, MAX_UNPACKED_BYTES


@dataclass(frozen=True)
class File:
    """A file on disk, or the ``member`` of the zip at ``path``."""

    path: Path
    member: str | None = None

    @property
    def place(self) -> Path:
        """Where it is, with a zip taken for a folder. It names the file, and is never opened."""
        return self.path.joinpath(*(part for part in PurePosixPath(self.member or "").parts if part not in ("/", "..")))

    @property
    def name(self) -> str:
        return self.place.name

    def open(self) -> IO[bytes]:
        if self.member is None:
            return self.path.open("rb")
        status = self.path.stat()
        return _kept_open(self.path, status.st_ino, status.st_mtime_ns, os.getpid()).open(self.member)


@lru_cache(maxsize=4)
def _kept_open(path: Path, *_version: int) -> zipfile.ZipFile:
    return open_zip(path)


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
    check_count(len(members))
    if (size := sum(member.file_size for member in members)) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to {size / 1024**3:.0f} GB; the limit is {MAX_UNPACKED_BYTES // 1024**3} GB")
    if any(member.flag_bits & 1 for member in members):
        raise InputError("the zip is protected by a password; unpack it first")
    return archive


def list_zip(path: Path) -> list[File]:
    with open_zip(path) as archive:
        return [File(path, name) for name in sorted(set(archive.namelist())) if not name.endswith("/")]


def walk(folder: Path, is_wanted: Callable[[Path], bool], on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """The wanted files of a folder and of its wanted subfolders, in order. A broken link is a file too."""
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if is_wanted(Path(parent, name)))
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if (path.is_file() or not path.exists()) and is_wanted(path))


def check_count(count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"it holds more than {MAX_FILES:,} files, which is the limit for one input")

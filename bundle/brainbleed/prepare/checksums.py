"""Tells cases and scans apart by their content."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed.errors import InputError
from brainbleed.files import file_digest
from brainbleed.imaging.scan import MAX_HU, Scan
from brainbleed.readers import load_scan
from brainbleed.readers.file_listing import File
from brainbleed.readers.volume_file import is_volume_file, read_volume_scan

TISSUE_HU = -500


def scan_checksum(scan: Scan) -> str:
    """Of how many voxels have each HU, air aside. It is the same in any format, axis order or padding."""
    counts = sum(
        np.bincount(plane[plane > TISSUE_HU] - TISSUE_HU, minlength=MAX_HU - TISSUE_HU + 1) for plane in scan.hu
    )
    return hashlib.sha256(np.asarray(counts, "<i8").tobytes()).hexdigest()[:24]


def scan_checksums(cases: Sequence[Mapping[str, Any]]) -> list[str]:
    return [_scan_checksum(*_version(case["image"])) for case in cases]


def case_digest(case: Mapping[str, Any]) -> str:
    """Changes when the file of the case's image or label does."""
    return "".join(_file_digest(*_version(case[key])) for key in ("image", "label"))


def _version(name: str | Path) -> tuple[Path, int, int]:
    if not (path := Path(name)).is_file():
        raise InputError(f"{name}: no such file")
    return path, path.stat().st_mtime_ns, path.stat().st_size


@cache
def _file_digest(path: Path, *_version: int) -> str:
    return file_digest(path)


@cache
def _scan_checksum(path: Path, *_version: int) -> str:
    try:
        return scan_checksum(read_volume_scan(File(path)) if is_volume_file(path) else load_scan(path))
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None

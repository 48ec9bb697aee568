"""Keeps the preprocessed training scans on disk, so that memory does not grow with their number."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from brainbleed import __version__
from brainbleed.errors import InputError, naming
from brainbleed.files import atomic
from brainbleed.imaging.scan import Scan
from brainbleed.imaging.skull import cranial_cavity, depth_below_skull
from brainbleed.prepare.pairs import load_pair
from brainbleed.transforms import ToModelGridd

Converter = Callable[[Scan, np.ndarray], np.ndarray]
# DEPTH is a finer SKULL, to paint synthetic bleeds by.
IMAGE, DEPTH, BLOOD, SKULL, MIDLINE, SUBTYPE = range(6)


def cache_cases(
    cases: Sequence[Mapping[str, Any]], convert: Converter, settings: Mapping[str, Any], cache_dir: Path
) -> list[Path]:
    """For each case, the file with ``convert`` of its scan and label. ``settings`` are all else that it depends on.

    Every pair is checked on the way, and all the bad ones are reported together.
    """
    files, problems = [], []
    for case in tqdm(cases, "Checking and caching scans", unit="scan", disable=None, leave=False):
        try:
            files.append(target := cache_dir / f"{_key(case, settings)}.npy")
            if not target.exists():
                array = convert(*load_pair(case["image"], case["label"]))
                with atomic(target) as staged:
                    np.save(staged, array)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(f"{len(problems)} of {len(cases)} cases cannot be used:\n  " + "\n  ".join(problems))
    return files


def _key(case: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    key = hashlib.sha256(json.dumps([__version__, settings]).encode())
    for path in (Path(case["image"]), Path(case["label"])):
        with naming(path):
            if not path.is_file():
                raise InputError("no such file")
        with path.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    return key.hexdigest()[:24]


def training_planes(to_model_grid: ToModelGridd, scan: Scan, label: np.ndarray) -> np.ndarray:
    """A float16 array (slabs, the channels named above, rows, columns)."""
    sample = to_model_grid({"scan": scan})
    grid, image = sample["model_grid"], sample["image"]
    depth = depth_below_skull(cranial_cavity(image, grid.pixel_mm), grid.pixel_mm)
    blood, largest, subtype = np.zeros((3, *image.shape), np.float32)
    for value in np.unique(label[label > 0]):
        share = grid.from_scan(label == value)
        blood += share
        # Labels reach a little past the blood, so that a rotated crop's edge pixels still have one.
        nearby = ndimage.uniform_filter(share, (1, 3, 3))
        subtype[nearby > largest + 1e-4] = value
        largest = np.maximum(largest, nearby)
    return np.stack([image, depth, blood, sample["skull"], sample["midline"], subtype], axis=1).astype(np.float16)

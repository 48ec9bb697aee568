"""Keeps the preprocessed training scans on disk, so that memory does not grow with their number."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from brainbleed import __version__
from brainbleed.anatomy import cranial_cavity, depth_below_skull
from brainbleed.errors import InputError, naming
from brainbleed.files import atomic
from brainbleed.prepare.pairs import load_pair
from brainbleed.transforms import ToModelGridd

# A cached scan is a float16 array (slabs, these channels, rows, columns).
IMAGE, DEPTH, BLOOD, SUBTYPE = range(4)


def cache_cases(cases: Sequence[Mapping[str, Any]], to_model_grid: ToModelGridd, cache_dir: Path) -> list[Path]:
    """The cache file of each case. Every pair is checked on the way, and all the bad ones are reported together."""
    files, problems = [], []
    for case in tqdm(cases, "Checking and caching scans", unit="scan", disable=None, leave=False):
        try:
            files.append(_cache_case(case, to_model_grid, cache_dir))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(f"{len(problems)} of {len(cases)} cases cannot be used:\n  " + "\n  ".join(problems))
    return files


def _cache_case(case: Mapping[str, Any], to_model_grid: ToModelGridd, cache_dir: Path) -> Path:
    key = hashlib.sha256(json.dumps([__version__, to_model_grid.pixel_mm, to_model_grid.slab_mm]).encode())
    for path in (Path(case["image"]), Path(case["label"])):
        with naming(path):
            if not path.is_file():
                raise InputError("no such file")
        with path.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    target = cache_dir / f"{key.hexdigest()[:24]}.npy"
    if not target.exists():
        scan, label = load_pair(case["image"], case["label"])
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
        with atomic(target) as staged:
            np.save(staged, np.stack([image, depth, blood, subtype], axis=1).astype(np.float16))
    return target

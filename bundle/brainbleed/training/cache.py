"""Keeps the preprocessed training scans on disk, so that memory does not grow with their number."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from brainbleed import __version__
from brainbleed.errors import InputError, unwrapped
from brainbleed.files import atomic, digest
from brainbleed.prepare.checksums import case_digest
from brainbleed.settings import settings_of


def cache_cases(
    cases: Sequence[Mapping[str, Any]], convert: Callable[[Mapping[str, Any]], np.ndarray], cache_dir: Path
) -> list[Path]:
    """For each case, the file with ``convert`` of it.

    Every pair is checked on the way, and all the bad ones are reported together.
    """
    files, problems, settings = [], [], settings_of(convert)
    for case in tqdm(cases, "Checking and caching scans", unit="scan", disable=None, leave=False):
        try:
            files.append(target := cache_dir / f"{digest([__version__, settings, case_digest(case)])[:24]}.npy")
            if not target.exists():
                with unwrapped():
                    array = convert(case)
                with atomic(target) as staged:
                    np.save(staged, array)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(f"{len(problems)} of {len(cases)} cases cannot be used:\n  " + "\n  ".join(problems))
    return files

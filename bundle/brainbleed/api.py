"""The Python interface."""

from functools import lru_cache
from pathlib import Path

from brainbleed.readers import load_scan
from brainbleed.result import Result
from brainbleed.segmenter import Segmenter, load_segmenter


def segment(scan: str | Path, model: str | Path = "default", series: str | None = None) -> Result:
    """Segments the one study in a NIfTI or NRRD file, or in a DICOM folder, zip or file. It writes nothing.

    Args:
        scan: the path of the input.
        model: a shipped model's name, or a weights file. It stays loaded for the next call.
        series: the UID of the DICOM series to use in place of the best one.

    Raises:
        InputError: the scan or the weights cannot be used.
    """
    segmenter = _loaded(model, Path(model).stat().st_mtime_ns if Path(model).is_file() else None)
    return segmenter(load_scan(scan, series))


@lru_cache(maxsize=2)
def _loaded(model: str | Path, modified: int | None) -> Segmenter:
    return load_segmenter(model)

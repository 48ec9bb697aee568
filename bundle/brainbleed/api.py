"""The Python interface."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError, naming
from brainbleed.findings.result import Result
from brainbleed.inference.cohort import CohortEvaluator
from brainbleed.inference.segmenter import Segmenter, load_segmenter
from brainbleed.readers import find_study
from brainbleed.results.output_folder import OutputFolder
from brainbleed.writers.case_files import chosen_extras


def segment(
    scan: str | Path,
    output_dir: str | Path | None = None,
    *,
    model: str | Path = "default",
    series: str | None = None,
    report: bool = False,
    dicom: bool = False,
    probabilities: bool = False,
) -> Result:
    """Segments the one study in a NIfTI or NRRD file, or in a DICOM folder, zip or file.

    Args:
        scan: the path of the input.
        output_dir: gets the study's folder, as from the command line. Without it nothing is written.
        model: a shipped model's name, or a weights file. It stays loaded for the next call.
        series: the UID of the DICOM series to use in place of the best one.
        report: also write the report and the key image.
        dicom: also write the DICOM objects.
        probabilities: also write the probability of blood.

    Raises:
        InputError: the scan or the weights cannot be used, or an extra file cannot be made. The mask is then written
            all the same.
    """
    if output_dir is None and (report or dicom or probabilities):
        raise ValueError("report, dicom and probabilities are files, so they need output_dir")
    segmenter, study = _segmenter(model), find_study(scan, series)
    result = segmenter(study.load())
    if output_dir is not None:
        output = OutputFolder(Path(output_dir), chosen_extras(report=report, dicom=dicom, probabilities=probabilities))
        with naming(scan):
            record = output.store(study, result)
            output.write_summary()
            if record.failure:
                raise InputError(record.failure)
    return result


def segment_all(
    scans: str | Path | Sequence[str | Path],
    output_dir: str | Path,
    *,
    model: str | Path = "default",
    series: str | None = None,
    report: bool = False,
    dicom: bool = False,
    probabilities: bool = False,
) -> list[dict[str, Any]]:
    """Segments every study of some inputs, as the command does. The keywords are those of :func:`segment`.

    Returns:
        The row of ``summary.csv`` for each study. A refused one has the ``status`` "refused" and an ``error``.
    """
    samples = [{"image": scan} for scan in ([scans] if isinstance(scans, str | Path) else scans)]
    return CohortEvaluator(samples, _segmenter(model), output_dir, series, dicom, report, probabilities).segment_all()


def _segmenter(model: str | Path) -> Segmenter:
    files = (Path(model), Path(model).with_suffix(".json")) if Path(model).is_file() else ()
    return _loaded(model, tuple(file.stat().st_mtime_ns for file in files if file.exists()))


@lru_cache(maxsize=3)
def _loaded(model: str | Path, modified: tuple[int, ...]) -> Segmenter:
    return load_segmenter(model)

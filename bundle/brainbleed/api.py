"""The Python interface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError, naming
from brainbleed.findings.identifiers import identifiers_of
from brainbleed.findings.result import Result
from brainbleed.inference.cohort import CohortEvaluator
from brainbleed.inference.corrections import measure_mask
from brainbleed.inference.segmenter import Segmenter, load_segmenter
from brainbleed.prepare.label_names import label_mapping
from brainbleed.readers import find_study
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.revisions import RevisableFolder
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
    identifiers: bool = False,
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
        identifiers: also give the patient's ID, the accession number and the study's time.

    Raises:
        InputError: the scan or the weights cannot be used, or an extra file cannot be made. The mask is then written
            all the same.
    """
    output = _output(output_dir, identifiers, report=report, dicom=dicom, probabilities=probabilities)
    segmenter, study = _segmenter(model), find_study(scan, series)
    result = (reading := segmenter.read(study.load())).result()
    if output:
        with naming(scan):
            result = _finish(result, output, output.store_reading(study, reading, result))
    return replace(result, identifiers=identifiers_of(result.scan)) if identifiers else result


def measure(
    scan: str | Path,
    mask: str | Path,
    output_dir: str | Path | None = None,
    *,
    label_map: str | None = None,
    model: str | Path = "default",
    series: str | None = None,
    report: bool = False,
    dicom: bool = False,
    identifiers: bool = False,
) -> Result:
    """Gives all that :func:`segment` gives, for a mask from another program. The other keywords are as there.

    Args:
        scan: the path of the input, or of its result's folder.
        mask: a NIfTI, NRRD or DICOM SEG file, on the scan's grid or on that of our ``image.nii.gz``.
        output_dir: where the scan has a result already, this one takes its place, and the earlier one is kept.
        label_map: what the mask's values mean, such as ``"1=subdural"``.
    """
    output = _output(output_dir, identifiers, report=report, dicom=dicom)
    mapping = label_mapping(label_map, None) if label_map else None
    result, record = measure_mask(scan, mask, _segmenter(model), output, series, mapping)
    if output and record:
        with naming(scan):
            result = _finish(result, output, record)
    return replace(result, identifiers=identifiers_of(result.scan)) if identifiers else result


def segment_all(
    scans: str | Path | Sequence[str | Path],
    output_dir: str | Path,
    *,
    model: str | Path = "default",
    series: str | None = None,
    report: bool = False,
    dicom: bool = False,
    probabilities: bool = False,
    identifiers: bool = False,
) -> list[dict[str, Any]]:
    """Segments every study of some inputs, as the command does. The keywords are those of :func:`segment`.

    Returns:
        The row of ``summary.csv`` for each study. A refused one has the ``status`` "refused" and an ``error``.
    """
    samples = [{"image": scan} for scan in ([scans] if isinstance(scans, str | Path) else scans)]
    return CohortEvaluator(
        samples, _segmenter(model), output_dir, series, dicom, report, probabilities, identifiers
    ).segment_all()


def _output(folder: str | Path | None, identifiers: bool, **extras: bool) -> RevisableFolder | None:
    if folder is None and any(extras.values()):
        raise ValueError("report, dicom and probabilities are files, so they need output_dir")
    return None if folder is None else RevisableFolder(Path(folder), chosen_extras(**extras), identifiers)


def _finish(result: Result, output: RevisableFolder, record: CaseRecord) -> Result:
    output.write_summary()
    if record.failure:
        raise InputError(record.failure)
    return replace(result, folder=record.folder)


def _segmenter(model: str | Path) -> Segmenter:
    files = (Path(model), Path(model).with_suffix(".json")) if Path(model).is_file() else ()
    return _loaded(model, tuple(file.stat().st_mtime_ns for file in files if file.exists()))


@lru_cache(maxsize=3)
def _loaded(model: str | Path, modified: tuple[int, ...]) -> Segmenter:
    return load_segmenter(model)

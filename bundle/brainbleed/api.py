"""The Python interface."""

from functools import lru_cache
from pathlib import Path

from brainbleed.errors import naming
from brainbleed.findings.result import Result
from brainbleed.inference.segmenter import Segmenter, load_segmenter
from brainbleed.readers import find_study
from brainbleed.writers.case_folder import CaseFolders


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
        InputError: the scan or the weights cannot be used.
    """
    if output_dir is None and (report or dicom or probabilities):
        raise ValueError("report, dicom and probabilities are files, so they need output_dir")
    segmenter = _loaded(model, Path(model).stat().st_mtime_ns if Path(model).is_file() else None)
    study = find_study(scan, series)
    image = study.load()
    if output_dir is None:
        return segmenter(image)
    with naming(scan):
        folders = CaseFolders(Path(output_dir), dicom, report, probabilities)
        folders.write(folders.choose(study.case, image), result := segmenter(image))
    return result


@lru_cache(maxsize=3)
def _loaded(model: str | Path, modified: int | None) -> Segmenter:
    return load_segmenter(model)

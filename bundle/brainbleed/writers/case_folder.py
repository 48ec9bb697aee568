"""A study's output folder, which appears whole and never takes another study's place."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError
from brainbleed.files import atomic, unfinished_writes, write_json
from brainbleed.findings.result import Result, provenance
from brainbleed.imaging.scan import Scan
from brainbleed.writers.nifti import write_niftis

MAIN_FILES, IMAGE_FILES, PROBABILITY_FILES = ("result.json", "mask.nii.gz"), ("image.nii.gz",), ("probability.nii.gz",)
REPORT_FILES, DICOM_FILES = ("report.html", "key_image.png"), ("seg.dcm", "sr.dcm", "key_image.dcm")
OUR_FILES = {*MAIN_FILES, *IMAGE_FILES, *PROBABILITY_FILES, *REPORT_FILES, *DICOM_FILES}


class CaseFolders:
    """Writes results into ``root``. A second run on the same scan replaces its files; another scan gets a suffix."""

    def __init__(self, root: Path, dicom: bool = False, report: bool = False, probabilities: bool = False) -> None:
        if blocker := next((path for path in (root, *root.parents) if path.is_file()), None):
            raise InputError(f"{blocker}: this is a file, and the output needs a folder")
        self.root, self.dicom, self.report, self.probabilities = root, dicom, report, probabilities
        self._leftovers = unfinished_writes(root)

    def choose(self, case: str, scan: Scan, claim: Callable[[str], bool] = lambda name: True) -> Path:
        """The folder for a scan's result. ``claim`` takes a name for this run, unless it is taken."""
        if self.dicom and not scan.dicom_headers:
            raise InputError("--dicom needs DICOM input, since its objects refer to the source slices")
        folders = (self.root / (case if number == 1 else f"{case}_{number}") for number in count(1))
        with self._writing():
            return next(f for f in folders if _is_free(f, scan) and claim(f"folder {f.name.casefold()}"))

    def up_to_date(self, folder: Path, scan: Scan, model: Mapping[str, str]) -> Mapping[str, Any] | None:
        """The folder's result, if it is of this scan, model and version, and has just the files that are asked for."""
        earlier = _read_result(folder)
        if any(earlier.get(key) != value for key, value in provenance(scan, model).items()):
            return None
        wanted = {
            MAIN_FILES: True,
            IMAGE_FILES: scan.nifti_header is None,
            PROBABILITY_FILES: self.probabilities,
            REPORT_FILES: self.report,
            DICOM_FILES: self.dicom,
        }
        if any((folder / name).is_file() != is_wanted for names, is_wanted in wanted.items() for name in names):
            return None
        if self.dicom:
            from brainbleed.writers.dicom.source import refers_to

            return earlier if refers_to(folder / "seg.dcm", scan) else None
        return earlier

    def write(self, folder: Path, result: Result) -> None:
        with self._writing():
            with atomic(folder, replace_folder=True) as staged:
                staged.mkdir()
                if folder.exists():
                    # Whatever the user has put beside our files stays.
                    shutil.copytree(
                        folder, staged, True, lambda at, _: OUR_FILES if Path(at) == folder else (), dirs_exist_ok=True
                    )
                self._write_files(staged, result)
            for leftover in self._leftovers.pop(folder.name, []):
                shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write to {self.root}: {error.strerror or error}") from None

    def _write_files(self, folder: Path, result: Result) -> None:
        write_niftis(folder, result, self.probabilities)
        if self.report or self.dicom:
            # These and their libraries load only when they are asked for.
            from brainbleed.writers.pictures import SliceViews

            views = SliceViews(result)
            key_image = views.key_image()
            if self.report:
                from brainbleed.writers.report import write_report

                key_image.save(folder / "key_image.png", compress_level=1)
                write_report(folder / "report.html", result, views)
            if self.dicom:
                from brainbleed.writers.dicom import write_dicom

                write_dicom(folder, result, key_image)
        write_json(folder / "result.json", dict(result))


def _is_free(folder: Path, scan: Scan) -> bool:
    if folder.name.casefold() == "summary.csv" or folder.is_symlink():
        return False
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return True
    series = _read_result(folder).get("series")
    return isinstance(series, dict) and [series.get("sha256"), series.get("uid")] == [
        scan.checksum,
        scan.series.get("uid"),
    ]


def _read_result(folder: Path) -> dict[str, Any]:
    """Empty if the folder has none of ours."""
    try:
        return dict(json.loads((folder / "result.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}

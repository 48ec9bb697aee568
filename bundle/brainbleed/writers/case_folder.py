"""A study's output folder, which appears whole and never takes another study's place."""

import json
import shutil
from itertools import count
from pathlib import Path

from brainbleed.errors import InputError
from brainbleed.files import atomic, write_json
from brainbleed.result import Result
from brainbleed.writers.nifti import write_niftis

OUR_FILES = {
    *("result.json", "mask.nii.gz", "image.nii.gz", "probability.nii.gz"),
    *("report.html", "key_image.png", "seg.dcm", "sr.dcm", "key_image.dcm"),
}


class CaseFolders:
    """Writes results into ``root``. A second run on the same scan replaces its files; another scan gets a suffix."""

    def __init__(self, root: Path, dicom: bool = False, report: bool = False, probabilities: bool = False) -> None:
        if blocker := next((path for path in (root, *root.parents) if path.is_file()), None):
            raise InputError(f"{blocker}: this is a file, and the output needs a folder")
        self.root, self.dicom, self.report, self.probabilities = root, dicom, report, probabilities
        self._written = {"summary.csv"}

    def write(self, case: str, result: Result) -> Path:
        if self.dicom and not result.scan.dicom_headers:
            raise InputError("--dicom needs DICOM input, since its objects refer to the source slices")
        names = (case if number == 1 else f"{case}_{number}" for number in count(1))
        try:
            folder = self.root / next(name for name in names if self._is_free(name, result))
            with atomic(folder, replace_folder=True) as staged:
                staged.mkdir()
                if folder.exists():
                    # Whatever the user has put beside our files stays.
                    shutil.copytree(
                        folder, staged, True, lambda at, _: OUR_FILES if Path(at) == folder else (), dirs_exist_ok=True
                    )
                self._write_files(staged, result)
        except OSError as error:
            raise InputError(f"cannot write to {self.root}: {error.strerror or error}") from None
        self._written.add(folder.name.casefold())
        return folder

    def _is_free(self, name: str, result: Result) -> bool:
        folder = self.root / name
        if name.casefold() in self._written or folder.is_symlink():
            return False
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return True
        try:
            earlier = json.loads((folder / "result.json").read_bytes())["series"]
            return all(earlier.get(key) == result["series"].get(key) for key in ("sha256", "uid"))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return False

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

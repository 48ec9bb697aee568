"""The files of one study's folder."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed.errors import InputError, first_line
from brainbleed.files import write_json
from brainbleed.findings.result import Result
from brainbleed.imaging.scan import AIR_HU, Scan
from brainbleed.writers.nifti import save_on_output_grid

RESULT, MASK, DOUBTFUL, IMAGE, SEG = "result.json", "mask.nii.gz", "doubtful.nii.gz", "image.nii.gz", "seg.dcm"
REPORT, THUMBNAIL = "report.html", "thumbnail.jpg"
# Files that are made together.
GROUPS = {
    "mask": (MASK,),
    "doubtful": (DOUBTFUL,),
    "anatomy": ("anatomy.nii.gz",),
    "image": (IMAGE,),
    "probabilities": ("probability.nii.gz",),
    "report": (REPORT, "key_image.png", THUMBNAIL),
    "dicom": (SEG, "sr.dcm", "key_image.dcm"),
}
OPTIONAL_GROUPS = {"probabilities", "report", "dicom"}
OUR_FILES = (RESULT, *(name for names in GROUPS.values() for name in names))


def chosen_extras(**options: bool) -> set[str]:
    return {group for group, is_chosen in options.items() if is_chosen}


def basic_groups(scan: Scan, result: Mapping[str, Any]) -> set[str]:
    """Those that a result has without being asked."""
    wanted = {"image": scan.nifti_header is None, "doubtful": bool(result.get("doubtful"))}
    return {"mask"} | chosen_extras(**wanted, anatomy=bool(result.get("has_anatomy")))


class CaseFiles:
    """Writes a result's files. The libraries for pictures and DICOM load only when those are asked for."""

    def __init__(self, result: Result, case: str) -> None:
        self.result, self.case = result, case

    def write(self, folder: Path, groups: Collection[str]) -> str | None:
        """Writes ``result.json`` and some groups. An extra that fails is left out, and the cause is returned."""
        failures = []
        for group in (group for group in GROUPS if group in groups):
            write: Callable[[Path], None] = getattr(self, f"_write_{group}")
            try:
                write(folder)
            except Exception as error:
                if group not in OPTIONAL_GROUPS or isinstance(error, OSError):
                    raise
                for name in GROUPS[group]:
                    (folder / name).unlink(missing_ok=True)
                # A library's message may quote a header, and so a name.
                is_safe = isinstance(error, InputError) or group != "dicom"
                cause = first_line(error) if is_safe else f"its headers gave a {type(error).__name__}"
                failures.append(f"the mask and findings are written, but not the files of --{group}: {cause}")
        write_json(folder / RESULT, dict(self.result))
        return "; ".join(failures) or None

    def _write_mask(self, folder: Path) -> None:
        save_on_output_grid(folder / MASK, self.result.mask, self.result.scan)

    def _write_doubtful(self, folder: Path) -> None:
        save_on_output_grid(folder / DOUBTFUL, self.result.doubtful_mask, self.result.scan)

    def _write_anatomy(self, folder: Path) -> None:
        if effects := self.result.effects:
            region = effects.anatomy.grid.to_scan(effects.anatomy.region, "nearest", np.uint8)
            save_on_output_grid(folder / "anatomy.nii.gz", region, self.result.scan)

    def _write_image(self, folder: Path) -> None:
        save_on_output_grid(folder / IMAGE, self.result.scan.hu, self.result.scan, AIR_HU)

    def _write_probabilities(self, folder: Path) -> None:
        save_on_output_grid(folder / "probability.nii.gz", self.result.probability_map(), self.result.scan, 0)

    def _write_report(self, folder: Path) -> None:
        from brainbleed.writers.report import write_report

        self._key_image.save(folder / "key_image.png", compress_level=1)
        self._views.thumbnail().save(folder / THUMBNAIL, quality=80)
        write_report(folder / REPORT, self.result, self._views, self.case)

    def _write_dicom(self, folder: Path) -> None:
        if not self.result.scan.dicom_headers:
            raise InputError("it needs DICOM input, since its objects refer to the source slices")
        from brainbleed.writers.dicom import write_dicom

        write_dicom(folder, self.result, self._key_image)

    @cached_property
    def _views(self) -> Any:
        from brainbleed.writers.pictures import SliceViews

        return SliceViews(self.result)

    @cached_property
    def _key_image(self) -> Any:
        return self._views.key_image()

"""Segments many scans, of which some may be bad, and writes each one's files."""

import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.engines import Evaluator
from tqdm import tqdm

from brainbleed.errors import InputError, first_line, naming
from brainbleed.labels import LABEL_NAMES
from brainbleed.readers import Study, find_studies
from brainbleed.segmenter import Segmenter
from brainbleed.writers.case_folder import CaseFolders
from brainbleed.writers.tables import write_csv
from brainbleed.writers.terminal import describe

SUMMARY_COLUMNS = [
    *("case", "input", "status", "finding", "hemorrhage", "complete", "probability"),
    *(f"{name}_ml" for name in ("total", *LABEL_NAMES.values())),
    *("warnings", "error"),
]


class CohortEvaluator(Evaluator):
    """Gives each study of each scan a folder in ``output_dir``. A refused one does not stop the others.

    :meth:`run` raises :class:`InputError` at the end if any was refused.

    Args:
        dataset: samples whose ``image`` is a scan's path.
        segmenter: the pipeline.
        output_dir: it may exist already.
        series: the UID of the DICOM series to use.
        dicom: also write the DICOM objects.
        report: also write the report and the key image.
        probabilities: also write the probability of blood.
    """

    def __init__(
        self,
        dataset: Sequence[Mapping[str, Any]],
        segmenter: Segmenter,
        output_dir: str | Path,
        series: str | None = None,
        dicom: bool = False,
        report: bool = False,
        probabilities: bool = False,
    ) -> None:
        self.scans = [sample["image"] for sample in dataset]
        super().__init__(segmenter.device, self.scans, decollate=False)
        self.logger = logging.Logger(__name__, logging.CRITICAL)  # The engine would log each error that it raises.
        self.segmenter, self.series = segmenter, series
        self.folders = CaseFolders(Path(output_dir), dicom=dicom, report=report, probabilities=probabilities)
        self.rows: list[dict[str, Any]] = []
        self._is_batch = len(self.scans) > 1

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.rows = []
        with tqdm(total=len(self.scans), unit="scan", leave=False, disable=None if self._is_batch else True) as bar:
            self._bar = bar
            super().run(global_epoch)
        refusals = [row["error"] for row in self.rows if row["status"] == "refused"]
        if self._is_batch:
            write_csv(self.folders.root / "summary.csv", self.rows, SUMMARY_COLUMNS)
        if refusals and self._is_batch:
            raise InputError(f"{len(refusals)} of {len(self.rows)} refused; see {self.folders.root / 'summary.csv'}")
        if refusals:
            raise InputError(refusals[0])

    def _iteration(self, engine: Any, scan: Any) -> dict:
        try:
            studies = find_studies(scan, self.series)
        except InputError as error:
            studies = []
            self._refuse(str(scan), str(error))
        self._is_batch |= len(studies) > 1
        for study in studies:
            try:
                self._segment(study)
            except InputError as error:
                self._refuse(study.source, str(error))
            except Exception as error:
                # A fault of ours, or a full disk, must not cost a cohort its other scans.
                if not self._is_batch:
                    raise
                self._refuse(study.source, f"{study.source}: failed with {type(error).__name__}: {first_line(error)}")
        self._bar.update()
        return {}

    def _segment(self, study: Study) -> None:
        scan = study.load()
        with naming(study.source):
            result = self.segmenter(scan)
            folder = self.folders.write(study.case, result)
        tqdm.write(describe(result, folder))
        self.rows.append(
            {"case": folder.name, "input": study.source, "status": "done", "warnings": " ".join(result.warnings)}
            | {key: result[key] for key in ("finding", "hemorrhage", "complete", "probability")}
            | {f"{name}_ml": volume for name, volume in result.volume_ml.items()}
        )

    def _refuse(self, source: str, message: str) -> None:
        self.rows.append({"input": source, "status": "refused", "error": message})
        if self._is_batch:
            tqdm.write(f"brainbleed: {message}", file=sys.stderr)

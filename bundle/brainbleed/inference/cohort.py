"""Segments many scans, of which some may be bad, and writes each one's files."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.engines import Evaluator
from tqdm import tqdm

from brainbleed.errors import InputError, first_line, naming
from brainbleed.imaging.scan import Scan
from brainbleed.inference.ranks import Ranks
from brainbleed.inference.segmenter import Segmenter
from brainbleed.labels import LABEL_NAMES
from brainbleed.readers import find_studies
from brainbleed.writers.case_folder import CaseFolders
from brainbleed.writers.tables import write_csv
from brainbleed.writers.terminal import describe

SUMMARY_COLUMNS = [
    *("case", "input", "status", "finding", "hemorrhage", "complete", "probability"),
    *(f"{name}_ml" for name in ("total", *LABEL_NAMES.values())),
    *("warnings", "error"),
]


@dataclass
class _Job:
    """A study, read or not. ``place`` is the number of its input and its number in that."""

    place: tuple[int, int]
    source: str
    case: str
    scan: Scan | Exception


class CohortEvaluator(Evaluator):
    """Gives each study of each scan a folder in ``output_dir``. A refused one does not stop the others.

    With several studies, one whose folder is up to date is not segmented again. Under ``torchrun`` each goes to the
    first rank that is free. :meth:`run` raises :class:`InputError` at the end, on the first rank, if any was refused.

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
        self.folders = CaseFolders(Path(output_dir), dicom, report, probabilities)
        self.rows: list[dict[str, Any]] = []
        self._is_batch = len(self.scans) > 1

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.ranks = Ranks()
        self._placed_rows: list[tuple[tuple[int, int], dict[str, Any]]] = []
        # An iteration is a study. They are counted only as they are read, so the epoch ends when they run out.
        self.data_loader, self.state.epoch_length = _one_ahead(self._read_studies()), sys.maxsize
        super().run(global_epoch)
        placed = sorted(self.ranks.gather(self._placed_rows), key=lambda item: tuple(item[0]))
        self.rows = [row for _, row in placed]
        refusals = [row["error"] for row in self.rows if row["status"] == "refused"]
        if self._is_batch and self.ranks.rank == 0:
            write_csv(self.folders.root / "summary.csv", self.rows, SUMMARY_COLUMNS)
        if refusals and self._is_batch:
            raise InputError(f"{len(refusals)} of {len(self.rows)} refused; see {self.folders.root / 'summary.csv'}")
        if refusals:
            raise InputError(refusals[0])

    def _iteration(self, engine: Any, job: _Job | None) -> dict:  # type: ignore[override]
        if job is None:
            self.terminate_epoch()
            return {}
        try:
            row = self._segment(job)
        except Exception as error:
            # A fault of ours, or a full disk, must not cost a cohort its other scans.
            if not (self._is_batch or isinstance(error, InputError)):
                raise
            fault = f"{job.source}: failed with {type(error).__name__}: {first_line(error)}"
            row = {"status": "refused", "error": str(error) if isinstance(error, InputError) else fault}
            if self._is_batch:
                tqdm.write(f"brainbleed: {row['error']}", file=sys.stderr)
        self._placed_rows.append((job.place, {"input": job.source, **row}))
        return {}

    def _segment(self, job: _Job) -> dict[str, Any]:
        if isinstance(scan := job.scan, Exception):
            raise scan
        with naming(job.source):
            folder = self.folders.choose(job.case, scan, self.ranks.claim)
            result = self.folders.up_to_date(folder, scan, self.segmenter.identity) if self._is_batch else None
            is_earlier = result is not None
            if result is None:
                self.folders.write(folder, result := self.segmenter(scan))
        tqdm.write(describe(result, folder, is_earlier))
        return (
            {"case": folder.name, "status": "done", "warnings": " ".join(result["warnings"])}
            | {key: result[key] for key in ("finding", "hemorrhage", "complete", "probability")}
            | {f"{name}_ml": volume for name, volume in result["volume_ml"].items()}
        )

    def _read_studies(self) -> Iterator[_Job]:
        """This rank's share. Ranks take whole inputs or, if those are too few to go around, their studies."""
        by_input = len(self.scans) >= self.ranks.size
        is_hidden = None if self._is_batch and self.ranks.rank == 0 else True
        for number, path in enumerate(tqdm(self.scans, unit="scan", leave=False, disable=is_hidden)):
            if by_input and not self.ranks.claim(f"input {number}"):
                continue
            try:
                studies = find_studies(path, self.series)
            except Exception as error:
                if self.ranks.claim(f"study {number} 0"):
                    yield _Job((number, 0), str(path), "", error)
                continue
            self._is_batch |= len(studies) > 1
            for index, study in enumerate(studies):
                if self.ranks.claim(f"study {number} {index}"):
                    try:
                        yield _Job((number, index), study.source, study.case, study.load())
                    except Exception as error:
                        yield _Job((number, index), study.source, study.case, error)


def _one_ahead(jobs: Iterator[_Job]) -> Iterator[_Job | None]:
    """The jobs and then None. A thread reads each while the one before is being segmented."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, jobs, None)
        while job := upcoming.result():
            upcoming = reader.submit(next, jobs, None)
            yield job
    yield None

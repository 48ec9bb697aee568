"""Segments many scans, of which some may be bad, and writes each one's files."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.engines import Evaluator
from tqdm import tqdm

from brainbleed.errors import InputError, first_line, naming
from brainbleed.imaging.scan import Scan
from brainbleed.inference.ranks import Ranks
from brainbleed.inference.segmenter import Segmenter
from brainbleed.privacy import quiet_headers
from brainbleed.readers import Study, find_studies
from brainbleed.readers.studies import unread_study
from brainbleed.results.index import INDEX
from brainbleed.results.output_folder import OutputFolder
from brainbleed.results.rows import refusal_row, result_row
from brainbleed.writers.case_files import chosen_extras
from brainbleed.writers.terminal import describe, show


@dataclass
class _Job:
    """A study, read or not. ``place`` is the number of its input and its number in that."""

    place: tuple[int, int]
    study: Study
    scan: Scan | Exception


class CohortEvaluator(Evaluator):
    """Gives each study of each scan a folder in ``output_dir``. A refused one does not stop the others.

    A study whose folder is up to date is not segmented again. Under ``torchrun`` each goes to the first rank that is
    free. :meth:`run` raises :class:`InputError` at the end, on the first rank, if any was refused or lacks a file.

    Args:
        dataset: samples whose ``image`` is a scan's path, and that may say ``is_collection`` for a folder of scans.
        segmenter: the pipeline.
        output_dir: it may exist already.
        series: the UID of the DICOM series to use.
        dicom: also write the DICOM objects.
        report: also write the report and the key image.
        probabilities: also write the probability of blood.
        identifiers: also write the patient's ID, the accession number and the study's time.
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
        identifiers: bool = False,
    ) -> None:
        self.samples = list(dataset)
        super().__init__(segmenter.device, self.samples, decollate=False)
        self.logger = logging.Logger(__name__, logging.CRITICAL)  # The engine would log each error that it raises.
        self.segmenter, self.series, self.output_dir = segmenter, series, Path(output_dir)
        self.identifiers = identifiers
        self.extras = chosen_extras(dicom=dicom, report=report, probabilities=probabilities)
        self.rows: list[dict[str, Any]] = []
        self._is_batch = len(self.samples) > 1

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        failed = [row for row in self.segment_all() if row["error"]]
        if failed and not self._is_batch:
            raise InputError(_message(failed[0]))
        if failed:
            refused = sum(row["status"] == "refused" for row in failed)
            counts = {"refused": refused, "lack some of their files": len(failed) - refused}
            told = ", and ".join(f"{count} of {len(self.rows)} {text}" for text, count in counts.items() if count)
            raise InputError(f"{told}; see {self.output.summary.path}")

    def segment_all(self) -> list[dict[str, Any]]:
        """The summary's rows for this run's studies. Under ``torchrun`` only the first rank gets them."""
        self.ranks, self.output = Ranks(), OutputFolder(self.output_dir, self.extras, self.identifiers)
        self._placed_rows: list[tuple[tuple[int, int], dict[str, Any]]] = []
        # An iteration is a study. They are counted only as they are read, so the epoch ends when they run out.
        self.data_loader, self.state.epoch_length = _one_ahead(self._read_studies()), sys.maxsize
        with quiet_headers():
            super().run(1)
        if self.output.is_in_use:
            self._write_summary()
            if self._is_batch and "report" in self.extras and self.ranks.rank == 0:
                show(f"All studies: {self.output_dir / INDEX}", sys.stdout)
        placed = sorted(self.ranks.gather(self._placed_rows), key=lambda item: tuple(item[0]))
        self.rows = [row for _, row in placed]
        return self.rows

    def _iteration(self, engine: Any, job: _Job | None) -> dict:  # type: ignore[override]
        if job is None:
            self.terminate_epoch()
            return {}
        try:
            row, text = self._segment(job)
        except Exception as error:
            # A fault of ours, or a full disk, must not cost a cohort its other scans.
            if not (self._is_batch or isinstance(error, InputError)):
                raise
            row = self._refuse(job.study, error)
        else:
            show(text, sys.stdout)
        self._placed_rows.append((job.place, row))
        if self._is_batch:
            if row["error"]:
                show(f"brainbleed: {_message(row)}", sys.stderr)
            with suppress(InputError):  # A spreadsheet may hold it open. The last try reports that.
                self._write_summary(if_quick=True)
        return {}

    def _segment(self, job: _Job) -> tuple[dict[str, Any], str]:
        if isinstance(scan := job.scan, Exception):
            raise scan
        with naming(job.study.label):
            earlier = self.output.finished(job.study, scan, self.segmenter.identity)
            record = earlier or self.output.store_reading(job.study, self.segmenter.read(scan))
        return result_row(record) | {"input": job.study.label}, describe(record.result, record.folder, bool(earlier))

    def _refuse(self, study: Study, error: Exception) -> dict[str, Any]:
        fault = f"{study.label}: failed with {type(error).__name__}: {first_line(error)}"
        message = str(error) if isinstance(error, InputError) else fault
        # A lone refusal starts no output folder, and a lone mistyped path leaves no trace in one.
        if self._is_batch or (self.output.is_in_use and Path(study.label).exists()):
            with suppress(InputError):
                self.output.refuse(study.label, study.source, message)
        return refusal_row(study.label, study.source, message)

    def _write_summary(self, if_quick: bool = False) -> None:
        for moved in self.output.write_summary(if_quick):
            show(f"The earlier {moved.name} is kept as {moved}", sys.stdout)

    def _read_studies(self) -> Iterator[_Job]:
        """This rank's share. Ranks take whole inputs or, if those are too few to go around, their studies."""
        by_input = len(self.samples) >= self.ranks.size
        with tqdm(
            total=len(self.samples), unit="scan", leave=False, delay=2, disable=self.ranks.rank > 0 or None
        ) as bar:
            for number, sample in enumerate(self.samples):
                studies = self._find(sample) if not by_input or self.ranks.claim(f"input {number}") else []
                self._is_batch |= len(studies) > 1
                bar.total += len(studies) - 1
                for index, study in enumerate(studies):
                    if self.ranks.claim(f"study {number} {index}"):
                        yield _Job((number, index), study, _load(study))
                    bar.update()

    def _find(self, sample: Mapping[str, Any]) -> list[Study]:
        try:
            return find_studies(sample["image"], self.series, sample.get("is_collection", False))
        except Exception as error:
            return [unread_study(sample["image"], error)]


def _load(study: Study) -> Scan | Exception:
    try:
        return study.load()
    except Exception as error:
        return error


def _message(row: Mapping[str, Any]) -> str:
    return row["error"] if row["status"] == "refused" else f"{row['input']}: {row['error']}"


def _one_ahead(jobs: Iterator[_Job]) -> Iterator[_Job | None]:
    """The jobs and then None. A thread reads each while the one before is being segmented."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, jobs, None)
        while job := upcoming.result():
            upcoming = reader.submit(next, jobs, None)
            yield job
    yield None

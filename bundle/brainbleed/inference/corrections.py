"""Measures a mask that a person has made or corrected in another program."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from brainbleed.errors import naming
from brainbleed.files import KEPT_FOLDER
from brainbleed.findings.measuring import Reading
from brainbleed.findings.result import Result
from brainbleed.imaging.scan import Scan
from brainbleed.inference.segmenter import Segmenter
from brainbleed.readers import Study, find_study
from brainbleed.readers.mask_file import load_mask
from brainbleed.results.case_record import CaseRecord, set_aside
from brainbleed.results.decisions import Decision
from brainbleed.results.revisions import RevisableFolder
from brainbleed.results.stored import source_study
from brainbleed.writers.case_files import IMAGE, MASK

REPLACED = "The mask was replaced by one from another program."


def measure_mask(
    scan: str | Path,
    mask_file: str | Path,
    segmenter: Segmenter,
    output: RevisableFolder | None,
    series: str | None = None,
    mapping: Mapping[int, int] | None = None,
) -> tuple[Result, CaseRecord | None]:
    """The network runs too, for the anatomy. In ``output``, the mask takes the place of the scan's current one."""
    study, loaded = _open(Path(scan), series)
    with naming(study.label):
        reading = segmenter.read(loaded)
    mask = load_mask(mask_file, loaded, mapping, expected=reading.mask)
    if not output:
        return reading.measure(mask, np.zeros_like(mask), [REPLACED]), None
    record = _folder_to_revise(study, reading, output)
    result = reading.measure(mask, np.zeros_like(mask), [*record.edits, REPLACED])
    return result, output.revise(record, result, Decision("mask", REPLACED))


def _open(scan: Path, series: str | None) -> tuple[Study, Scan]:
    """A result's folder, or the image in it, stands for the scan that it came from."""
    if record := CaseRecord.read(scan.parent if scan.name == IMAGE else scan):
        return source_study(record)
    study = find_study(scan, series)
    return study, study.load()


def _folder_to_revise(study: Study, reading: Reading, output: RevisableFolder) -> CaseRecord:
    """The model's own result comes first, so that the history has it, also where a person saved over its mask."""
    record = output.latest(study, reading.scan, reading.model)
    if record and record.edits:
        return record
    if record and record.is_edited(MASK):
        set_aside(record.folder / MASK, record.folder / KEPT_FOLDER)
    return RevisableFolder(output.root, set()).store(study, reading.result())

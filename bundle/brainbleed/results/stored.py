"""Opens the scan and the masks of a stored result again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from brainbleed.errors import InputError
from brainbleed.findings.measuring import Reading
from brainbleed.findings.result import Result
from brainbleed.imaging.scan import Scan
from brainbleed.readers import Study, find_studies
from brainbleed.readers.file_listing import is_zip
from brainbleed.readers.mask_file import OUR_VALUES, load_mask
from brainbleed.readers.volume_file import is_volume_file
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.rows import result_row
from brainbleed.writers.case_files import DOUBTFUL, MASK, RESULT


def source_study(record: CaseRecord) -> tuple[Study, Scan]:
    """The very voxels that the result was made from, with their headers."""
    if not record.manifest.get("source"):
        raise InputError(f"{record.folder}: nothing records where its scan is; segment that scan again")
    source, (checksum, uid) = Path(record.manifest["source"]), record.scan_key
    root = next(path for path in (source, *source.parents) if path.exists())
    if root == source or root.is_file():
        # A study that shares its folder is known by its first file.
        root = root.parent if root.is_file() and not (is_volume_file(root) or is_zip(root)) else root
        for series in dict.fromkeys([None, uid]):
            for study in find_studies(root, series):
                if record.is_from(study) and (scan := study.load()).checksum == checksum:
                    known = replace(study, label=record.manifest["input"], source=source, case=record.folder.name)
                    return known, replace(scan, source=str(source))
    raise InputError(
        f"{record.folder}: its scan is no longer at {source}; segment it from its new place into this folder"
    )


def stored_masks(record: CaseRecord, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The mask and the doubtful marks, on the scan's own grid."""
    if record.is_edited(MASK):
        raise InputError(
            f"{record.folder / MASK}: another program has changed it; take it in with `brainbleed measure`"
        )
    mask = load_mask(record.folder / MASK, scan, OUR_VALUES)
    return mask, load_mask(record.folder / DOUBTFUL, scan, OUR_VALUES) if record.result.get(
        "doubtful"
    ) else np.zeros_like(mask)


def measure_again(record: CaseRecord, reading: Reading) -> Result:
    """The stored masks, with all that a person did to them."""
    if not record.edits and (own := reading.result())["lesions"] == record.result["lesions"]:
        return own  # Of unevenly spaced slices, a file holds the mask only nearly.
    return reading.measure(*stored_masks(record, reading.scan), record.edits)


def one_for_each_scan(records: Sequence[CaseRecord]) -> list[CaseRecord]:
    """Where a scan has several results, a reviewed one, and else the newest."""
    whole = [record for record in records if result_row(record)["status"] == "done"]
    ranked = sorted(whole, key=lambda record: (record.is_reviewed, (record.folder / RESULT).stat().st_mtime_ns))
    return sorted({record.scan_key: record for record in ranked}.values(), key=lambda record: record.folder.name)

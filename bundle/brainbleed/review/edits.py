"""What a reader can do to one lesion."""

from collections.abc import Mapping
from typing import Any

from brainbleed.errors import InputError
from brainbleed.findings.lesions import format_ml, regions_of
from brainbleed.findings.measuring import Reading
from brainbleed.findings.result import Result
from brainbleed.labels import LABEL_VALUES, SUBTYPES
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.decisions import Decision
from brainbleed.results.stored import stored_masks


def apply_edit(record: CaseRecord, reading: Reading, request: Mapping[str, Any]) -> tuple[Result, Decision]:
    """The request's ``lesion`` counts from 0 through the lesions and then the doubtful marks.

    A doubtful mark that is given a subtype is taken in as that.
    """
    kind, number, lesions = request["kind"], request.get("lesion"), record.result["lesions"]
    marks = [*lesions, *record.result["doubtful"]]
    if not (type(number) is int and 0 <= number < len(marks)):
        raise InputError("there is no such lesion")
    lesion, is_doubtful = marks[number], number >= len(lesions)
    subtype = request.get("subtype") if kind == "subtype" else lesion["subtype"]
    if kind == "subtype" and subtype not in SUBTYPES.values():
        raise InputError(f"the subtype must be one of {', '.join(SUBTYPES.values())}")
    if kind != "drop" and not is_doubtful and subtype == lesion["subtype"]:
        raise InputError(f"it is in the mask as {subtype} blood already")

    mask, doubtful = stored_masks(record, reading.scan)
    voxels = regions_of([lesion], doubtful if is_doubtful else mask, reading.scan.grid)[0].voxels
    doubtful[voxels] = 0
    if kind != "drop" or not is_doubtful:
        mask[voxels] = 0 if kind == "drop" else LABEL_VALUES[str(subtype)]
    what = (
        f"A {'doubtful mark' if is_doubtful else 'lesion'} of {format_ml(lesion['volume_ml'])} mL ({lesion['subtype']})"
    )
    done = "dropped" if kind == "drop" else f"{'taken in as' if is_doubtful else 'changed to'} {subtype}"
    text = f"{what} was {done}."
    return reading.measure(mask, doubtful, [*record.edits, text]), Decision(kind, text)

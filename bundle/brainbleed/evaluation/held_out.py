"""Chooses the scans to score, and says which of them the model has seen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError
from brainbleed.prepare.checksums import scan_checksums
from brainbleed.prepare.datalist import NO_FOLD, load_cases
from brainbleed.provenance import Provenance
from brainbleed.workflow import briefly

HELD_OUT, UNSEEN = "held_out", "unseen"
# What a scan's patient was to the model, and how that is said.
USES = {
    "unseen": "are of patients that the model has never seen",
    "selection": "chose the model's weights, so their figures are development figures",
    "training": "are of patients that the model was trained on, so their figures are too good",
    "unknown": "may have been trained on: the model has no full record of its scans",
}


@briefly
def choose_cases(dataset_dir: str | Path, split: str, fold: int | None, provenance: Provenance | None) -> list[dict]:
    """The cases of a split, each with its ``use``.

    ``held_out`` is the test split if there is one, else ``fold``, and else everything; in each case less the patients
    that the model was trained on. Where that is not known, it is the test split or fold 0. ``unseen`` is
    every split, less those patients.
    """
    provenance = provenance or Provenance()
    everything = load_cases(dataset_dir, "all", NO_FOLD)
    if split == UNSEEN:
        cases = everything
    elif split != HELD_OUT:
        cases = load_cases(dataset_dir, split, fold or 0)
    elif any(case["split"] == "test" for case in everything):
        cases = load_cases(dataset_dir, "test", NO_FOLD)
    else:
        is_by_fold = fold is not None or not provenance.is_complete
        cases = load_cases(dataset_dir, "validation", fold or 0) if is_by_fold else everything
    uses = uses_by_patient(everything, provenance)
    cases = [case | {"use": uses[case["patient"]]} for case in cases]
    if split not in (HELD_OUT, UNSEEN):
        return cases
    if not (kept := [case for case in cases if case["use"] != "training"]):
        raise InputError(
            f"{dataset_dir}: the model was trained on all {len(cases)} of these scans, so none is held out; "
            "to score them all the same, give --split all to `monai.bundle run evaluate`"
        )
    print(f"Scoring {len(kept)} of the data set's {len(everything)} scans.")
    return kept


def uses_by_patient(cases: Sequence[Mapping[str, Any]], provenance: Provenance) -> dict[str, str]:
    """One scan that the model has seen counts for all of its patient's."""
    uses = {case["patient"]: "unseen" if provenance.is_complete else "unknown" for case in cases}
    if provenance.seen:
        pairs = list(zip(cases, scan_checksums(cases), strict=True))
        for use, checksums in (("selection", provenance.selected_on), ("training", provenance.trained_on)):
            uses |= {case["patient"]: use for case, checksum in pairs if checksum in checksums}
    return uses


def describe_uses(uses: Sequence[str]) -> str:
    return "\n".join(f"{count} of {len(uses)} scans {USES[use]}." for use, count in Counter(uses).items())

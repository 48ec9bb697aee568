"""Splits cases into folds by patient."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any


def assign_folds(cases: Sequence[dict[str, Any]], count: int) -> None:
    """Gives each case a ``fold``. Patients are dealt out by volume of blood, so the folds are alike and never vary."""
    blood_ml: dict[str, float] = defaultdict(float)
    for case in cases:
        blood_ml[case["patient"]] += case["blood_ml"]
    back_and_forth = [*range(count), *reversed(range(count))]
    patients = sorted(blood_ml, key=lambda patient: (-blood_ml[patient], patient))
    folds = {patient: back_and_forth[rank % len(back_and_forth)] for rank, patient in enumerate(patients)}
    for case in cases:
        case["fold"] = folds[case["patient"]]

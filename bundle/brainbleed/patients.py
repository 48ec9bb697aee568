"""Works out which cases are of one patient. In doubt they are, which at worst unbalances the folds."""

import re
from collections.abc import Hashable, Iterable, Sequence

from brainbleed.errors import InputError

# Up to the end of the first word with a digit, less a visit's suffix: sub-01 of sub-01_ses-2, and p01 of p01b.
PATIENT_PATTERNS = (
    re.compile(r"^\D*?(?<![^\W_])[^\W\d_]*\d+(?=[^\W\d_]+\d{0,2}(?![^\W_]))"),
    re.compile(r"^.*?\d[^-_. ]*"),
)
VISIT = re.compile(r"ses|visit|day|base|follow|fu\d*\b|pre|post|t\d\b|\d+[hd]\b")


def patients_by_name(names: Sequence[str], pattern: str | None) -> list[str | None]:
    """The patient in each name; None where ``pattern`` does not match."""
    if pattern:
        try:
            matches = [re.search(pattern, name) for name in names]
        except re.error as error:
            raise InputError(f"--patient-pattern {pattern}: {error}") from None
        return [match and match.group(match.lastindex or 0).casefold() for match in matches]
    names = [name.casefold() for name in names]
    # A first number that all the names share is the data set's, as in ich2024_001, unless a visit follows it.
    first = re.match(r".*?\d[^-_. ]*[-_. ]", names[0] if names else "")
    shared = (
        first[0] if first and all(n.startswith(first[0]) and not VISIT.match(n, first.end()) for n in names) else ""
    )
    return [shared + _patient_in(name.removeprefix(shared)) for name in names]


def _patient_in(name: str) -> str:
    return next((match[0] for pattern in PATIENT_PATTERNS if (match := pattern.search(name))), name)


def merged(patients: Sequence[str], clues: Sequence[Iterable[Hashable]]) -> list[str]:
    """Cases that share any clue, such as a checksum, get the first of their patients' names."""
    leaders: dict[Hashable, Hashable] = {}

    def leader(item: Hashable) -> Hashable:
        while leaders.setdefault(item, item) != item:
            item = leaders[item]
        return item

    for patient, own in zip(patients, clues, strict=True):
        for clue in own:
            first = leader(("clue", clue)) if ("clue", clue) in leaders else leader(patient)
            leaders[leader(patient)] = leaders["clue", clue] = first
    return [str(leader(patient)) for patient in patients]

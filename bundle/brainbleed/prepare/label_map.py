"""Works out what a data set's label values mean."""

import re
from collections.abc import Mapping
from typing import Any

from brainbleed.errors import InputError
from brainbleed.labels import LABEL_NAMES, LABEL_VALUES, UNSPECIFIED

BINARY = {1: UNSPECIFIED, 255: UNSPECIFIED}
# In the order tried, so that "epidural hemorrhage" is epidural.
SPELLINGS = {
    "background": r"^(background|none)$",
    "epidural": r"epidural|extradural|^edh$",
    "subdural": r"subdural|^sdh$",
    "intraparenchymal": r"parenchymal|intracerebral|^iph$",
    "intraventricular": r"intraventricular|^ivh$",
    "subarachnoid": r"subarachnoid|^sah$",
    "unspecified": r"unspecified|blood|bleed|ha?emorrhage|ha?ematoma|^ich$",
}


def label_mapping(option: str | None, declared: Any) -> dict[int, int]:
    """From the data set's values to ours: by ``--label-map``, else by the names in dataset.json, else binary."""
    if option == "brainbleed":
        return {value: value for value in LABEL_NAMES}
    if option:
        entries = [re.fullmatch(r"\s*(\d+)\s*[=:]\s*(.+?)\s*", entry) for entry in option.strip(", ").split(",")]
        if not all(entries):
            raise InputError(f"--label-map {option}: write it like 1=epidural,2=subdural")
        return {int(entry[1]): _meaning(entry[2], "--label-map") for entry in entries if entry}
    if not isinstance(declared, Mapping):
        return BINARY
    # Decathlon maps values to names, and nnU-Net names to values.
    pairs = [(key, name) if str(key).isdecimal() else (name, key) for key, name in declared.items()]
    if not all(str(value).isdecimal() for value, _ in pairs):
        raise InputError("dataset.json: its labels are regions; say what each value means with --label-map")
    names = {int(value): str(name) for value, name in pairs if int(value)}
    if len(names) == 1 and label_called(*names.values()) is None:
        return dict.fromkeys(names, UNSPECIFIED)
    return {value: _meaning(name, "dataset.json") for value, name in names.items()}


def label_called(name: str) -> int | None:
    """Our value for a label's name, as people spell it."""
    found = (LABEL_VALUES.get(ours, 0) for ours, pattern in SPELLINGS.items() if re.search(pattern, name.strip(), re.I))
    return next(found, None)


def _meaning(name: str, place: str) -> int:
    if (label := label_called(name)) is None:
        raise InputError(f"{place}: the label {name!r} is not known; give --label-map with {', '.join(SPELLINGS)}")
    return label

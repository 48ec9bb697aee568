"""Works out what a data set's label values mean."""

import re
from collections.abc import Mapping
from typing import Any

from brainbleed.errors import InputError
from brainbleed.labels import LABEL_NAMES, SPELLINGS, UNSPECIFIED, label_called

BINARY = {1: UNSPECIFIED, 255: UNSPECIFIED}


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
    return {value: _meaning(name, "dataset.json") for value, name in names.items()}


def describe_mapping(mapping: Mapping[int, int]) -> str:
    return "Label values: " + ", ".join(
        f"{value} is {LABEL_NAMES.get(ours, 'no blood')}" for value, ours in mapping.items()
    )


def _meaning(name: str, place: str) -> int:
    if (label := label_called(name)) is None:
        raise InputError(f"{place}: the label {name!r} is not known; give --label-map with {', '.join(SPELLINGS)}")
    return label

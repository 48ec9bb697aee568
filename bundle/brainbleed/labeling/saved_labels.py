"""What the values of a label that a viewer has saved mean."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nrrd

from brainbleed.labels import LABEL_NAMES, label_called


def saved_mapping(label: Path, info: Mapping[str, Any]) -> dict[int, int]:
    """From the saved values to ours. Viewers number segments by their order, so any names decide."""
    header = nrrd.read_header(str(label)) if label.suffix == ".nrrd" else {}
    prefixes = [key.removesuffix("LabelValue") for key in header if key.endswith("_LabelValue")]
    names = {int(header[f"{prefix}LabelValue"]): header.get(f"{prefix}Name", "") for prefix in prefixes}
    listed = enumerate(info.get("label_info") or [], 1)
    names = names or {int(entry.get("idx", number)): str(entry.get("name")) for number, entry in listed}
    if not names:
        return {value: value for value in LABEL_NAMES}
    return {value: ours for value, name in names.items() if (ours := label_called(name)) is not None}

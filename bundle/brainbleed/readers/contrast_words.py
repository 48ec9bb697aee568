"""Tells from a DICOM header whether contrast was given."""

import re

from pydicom.dataset import Dataset

WITHOUT = r"(pre|non|no|without|w/?o|sans|sin|sem|senza|ohne|zonder|utan|uden|uten|bez)"
NO_AGENT = re.compile(rf"\W*(no|none|n\W?a|nein|nil|nativ\w*|{WITHOUT}\b.*|0*)\W*", re.I)
# "With and without" is the name of the whole study, so it says nothing of one series.
BOTH = re.compile(r"\b(with|w)\W*(and|\+)?\W*(without|w/?o)\b.*|\b(without|w/?o)\W*(and|\+)?\W*(with|w)\b.*", re.I)
NOT_GIVEN = re.compile(rf"\b{WITHOUT}\W*(iv\W*|mezzo di |produit de )?([ck]ontrast\w*|km|mdc|ce|c|injection)\b", re.I)
GIVEN = re.compile(
    r"[ck]ontrast|\b(cta|ctv|cect|ce|km|mdc|angio\w*|arterial|venous|injection|c\s?\+)(?!\w)|\+\s?c\b"
    r"|\b(with|w/?)\s*(iv|con)?\s*$",
    re.I,
)


def states_contrast(dataset: Dataset, description: str) -> bool:
    words = NOT_GIVEN.sub(" ", BOTH.sub(" ", description.replace("_", " ")))
    return bool(
        not NO_AGENT.fullmatch(str(dataset.get("ContrastBolusAgent") or ""))
        or dataset.get("ContrastBolusAgentSequence")
        or float(dataset.get("ContrastBolusVolume") or 0)
        or GIVEN.search(words)
    )

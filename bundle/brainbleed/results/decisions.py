"""``review.json``: what a reader has decided about one result, in order."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

from brainbleed.errors import InputError
from brainbleed.files import write_json

DECISIONS, FORMAT_VERSION = "review.json", 1
ACCEPT, NOTE = "accept", "note"
EDITS = ("drop", "subtype", "take", "mask")


@dataclass(frozen=True)
class Decision:
    kind: str
    text: str
    time: str = field(default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds"))


def read_decisions(folder: Path) -> tuple[Decision, ...]:
    if not (path := folder / DECISIONS).exists():
        return ()
    try:
        stored = json.loads(path.read_bytes())
        decisions = tuple(Decision(**each) for each in stored["decisions"])
        is_known = all(each.kind in (ACCEPT, NOTE, *EDITS) and isinstance(each.text, str) for each in decisions)
        if is_known and stored["format_version"] == FORMAT_VERSION:
            return decisions
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{path}: it is damaged, or not a list of decisions of version {FORMAT_VERSION}; mend or move it")


def write_decisions(folder: Path, decisions: Sequence[Decision]) -> None:
    write_json(folder / DECISIONS, {"format_version": FORMAT_VERSION, "decisions": list(map(asdict, decisions))})


def is_accepted(decisions: Sequence[Decision]) -> bool:
    """An edit after an acceptance needs another."""
    return [each.kind for each in decisions if each.kind != NOTE][-1:] == [ACCEPT]

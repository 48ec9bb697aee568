"""What segmenting one study gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed import __version__
from brainbleed.findings.effects import Effects, effect_fields
from brainbleed.findings.lesions import Lesion, format_ml, round_ml
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES

SCHEMA_VERSION = 1
DISCLAIMER = "Research software, not a medical device. Not for diagnosis."
EDITED = "A person has changed the mask, and the measurements follow from that."


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, Any]):
    """The mask and the findings of one study. As a mapping, it is the content of ``result.json``.

    Args:
        scan: the CT that was read.
        mask: uint8 labels on the scan's own grid, indexed like ``scan.hu``.
        probability: the model's score that the scan shows any blood.
        lesions: the largest first.
        model: its name, version and checksums.
        probability_map: computes the probability of blood on the scan's grid.
        doubtful: the marks that nearly made the mask, the largest first.
        doubtful_mask: their labels, like ``mask``.
        limitations: what rules out a confident "no hemorrhage".
        warnings: those, and all else that the user should know.
        effects: the midline shift and the anatomy. None for a model that does not know the anatomy.
        limits: what the model's description says of its errors.
        edits: a sentence for each change that a person made to the mask.
        identifiers: the patient's ID, the accession number and the study's time, only if they were asked for.
        folder: where its files are, if they were written.
    """

    scan: Scan
    mask: np.ndarray
    probability: float
    lesions: list[Lesion]
    model: dict[str, str]
    probability_map: Callable[[], np.ndarray]
    doubtful: list[Lesion]
    doubtful_mask: np.ndarray
    limitations: list[str]
    warnings: list[str]
    effects: Effects | None
    limits: dict[str, Any]
    edits: list[str]
    identifiers: dict[str, str | None] | None = None
    folder: Path | None = None

    @property
    def hemorrhage(self) -> bool:
        return bool(self.lesions)

    @property
    def complete(self) -> bool:
        """False if something about the scan rules out a confident "no hemorrhage"."""
        return not self.limitations

    @cached_property
    def volume_ml(self) -> dict[str, float]:
        volumes = {
            name: round_ml(sum(lesion.volume_ml for lesion in self.lesions if lesion.subtype == name))
            for name in LABEL_NAMES.values()
        }
        return {"total": round_ml(sum(volumes.values())), **volumes}

    @property
    def finding(self) -> str:
        """The one sentence that every output leads with."""
        if not self.hemorrhage:
            count = len(self.doubtful)
            doubt = f"; {count} doubtful mark{'s' * (count > 1)}" if count else ""
            return ("No hemorrhage found" if self.complete else "None found in the slices given") + doubt
        return f"Hemorrhage found: {format_ml(self.volume_ml['total'])} mL" + (
            "" if self.complete else " in the slices given"
        )

    @property
    def title(self) -> str:
        """The finding as a series' name in a PACS, where the edited and the model's own lie side by side."""
        return f"edited. {self.finding}" if self.edits else self.finding

    @cached_property
    def _content(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "finding": self.finding,
            "hemorrhage": self.hemorrhage,
            "complete": self.complete,
            "probability": round(self.probability, 3),
            "volume_ml": self.volume_ml,
            "lesions": [asdict(lesion) for lesion in self.lesions],
            "doubtful": [asdict(mark) for mark in self.doubtful],
            "has_anatomy": bool(self.effects),
            **effect_fields(self.effects, self.lesions),
            "edits": self.edits,
            **provenance(self.scan, self.model),
            "warnings": self.warnings,
            "limits": self.limits,
            "identifiers": self.identifiers,
        }

    def __getitem__(self, key: str) -> Any:
        return self._content[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._content)

    def __len__(self) -> int:
        return len(self._content)

    def __repr__(self) -> str:
        return f"<Result: {self.finding}>"


def provenance(scan: Scan, model: Mapping[str, str]) -> dict[str, Any]:
    """The part of ``result.json`` that is known before the scan is segmented."""
    geometry = {"slice_spacing_mm": round(scan.grid.slice_mm, 2), "tilt_degrees": round(scan.grid.tilt_degrees, 1)}
    return {
        "warnings": scan.all_warnings,
        "source": scan.source,
        "series": {**scan.series, **geometry, "sha256": scan.checksum},
        "model": model,
        "brainbleed_version": __version__,
    }

"""From a mask and what the network saw to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from brainbleed.findings.effects import Effects
from brainbleed.findings.lesions import Lesion, find_lesions
from brainbleed.findings.midline_shift import measure_shift
from brainbleed.findings.result import Result
from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.head import Head
from brainbleed.imaging.midline import Midline, midline_by_anatomy
from brainbleed.imaging.scan import Scan
from brainbleed.labels import REGIONS, VENTRICLES
from brainbleed.quality.coverage import limitations_by_anatomy
from brainbleed.transforms.lesions import Candidates

FACE_DOWN = (
    "The head lies face down, though the file says that it lies on its back. Left and right may be swapped in a "
    "viewer, so no side is given."
)
FACE_DOWN_FROM = np.cos(np.radians(125))


@dataclass(frozen=True, eq=False)
class Reading:
    """What a model saw in a scan. It measures the model's own mask, or one that a person has made.

    Args:
        scan: the CT.
        head: what preprocessing found.
        candidates: every possible lesion.
        anatomy: None if the model does not know it.
        mask: the model's own, on the scan's grid.
        model: the model's name, version and checksums.
        limits: what the model's description says of its errors.
    """

    scan: Scan
    head: Head
    candidates: Candidates
    anatomy: Anatomy | None
    mask: np.ndarray
    model: Mapping[str, str]
    limits: Mapping[str, Any]

    def result(self) -> Result:
        return self.measure(self.mask, self.candidates.on_scan(self.candidates.doubtful))

    def measure(self, mask: np.ndarray, doubtful: np.ndarray, edits: Sequence[str] = ()) -> Result:
        """``edits`` say what a person did to get these masks."""
        scan, found, anatomy = self.scan, self.candidates, self.anatomy
        limitations = limitations_by_anatomy(scan.limitations, anatomy) if anatomy else scan.limitations
        return Result(
            scan=scan,
            mask=mask,
            probability=found.scan_probability,
            lesions=self._lesions(mask),
            model=dict(self.model),
            probability_map=partial(found.grid.to_scan, found.probability, "bilinear", np.float32),
            doubtful=self._lesions(doubtful),
            doubtful_mask=doubtful,
            limitations=limitations,
            warnings=[*limitations, *scan.warnings, *[FACE_DOWN] * self._is_face_down],
            effects=self._effects(anatomy, limitations) if anatomy else None,
            limits=dict(self.limits),
            edits=list(edits),
        )

    @property
    def _is_face_down(self) -> bool:
        front = self.anatomy.front if self.anatomy else None
        return bool(self.scan.is_oriented and front is not None and -front[1] < FACE_DOWN_FROM)

    @cached_property
    def _midline(self) -> Midline | None:
        """None where left cannot be told from right."""
        if not self.scan.is_oriented or self.scan.is_side_cut_off or self._is_face_down:
            return None
        return midline_by_anatomy(self.anatomy) if self.anatomy else self.head.midline_plane

    def _lesions(self, mask: np.ndarray) -> list[Lesion]:
        return find_lesions(self.scan, mask, self._midline, self.candidates, self.anatomy) if mask.any() else []

    def _effects(self, anatomy: Anatomy, limitations: Sequence[str]) -> Effects:
        volumes = (None if limitations else anatomy.volume_ml(*names) for names in (VENTRICLES, REGIONS[1:]))
        return Effects(anatomy, measure_shift(anatomy, self._midline) if self._midline else None, *volumes)

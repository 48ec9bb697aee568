"""Matches the lesions of two scans of one head, and says how each has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from brainbleed.findings.lesions import regions_of, round_ml
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.registration import Alignment

# The usual definition of a hematoma's expansion.
EXPANSION_ML, EXPANSION_PERCENT = 6, 33
NEAR_MM, MAX_PLACES = 4, 3000
# The share of a lesion that must lie near another to be the same one, if their subtypes agree and if they do not.
SAME_FROM, RETYPED_FROM = 0.15, 0.5


@dataclass(frozen=True)
class Mark:
    """A lesion or doubtful mark of ``result.json``, with some of its places in the earlier scan's space."""

    lesion: Mapping[str, Any]
    places: np.ndarray


def marks_of(
    lesions: Sequence[Mapping[str, Any]], mask: np.ndarray, grid: SliceGrid, move: Alignment | None
) -> list[Mark]:
    marks = []
    for lesion, region in zip(lesions, regions_of(lesions, mask, grid), strict=True):
        places = np.random.default_rng(0).permutation(grid.to_patient(*region.voxels))[:MAX_PLACES]
        marks.append(Mark(lesion, move(places) if move else places))
    return marks


def volume_change(before: float, after: float, repeatability: Mapping[str, float] | None) -> dict[str, Any]:
    """``repeat_ml`` is what scanning the same bleed again could change by itself."""
    change, percent = round(after - before, 3), round(100 * (after - before) / before, 1) if before else None
    repeat = round(max(repeatability["ml"], repeatability["share"] * max(before, after)), 1) if repeatability else None
    return {
        "before_ml": before,
        "after_ml": after,
        "change_ml": change,
        "change_percent": percent,
        "is_expansion": bool(before) and (change > EXPANSION_ML or (percent or 0) > EXPANSION_PERCENT),
        "repeat_ml": repeat,
    }


def match(before: Sequence[Mark], after: Sequence[Mark]) -> list[tuple[list[Mark], list[Mark]]]:
    """Groups that are one bleed, since one may split or merge. A new or vanished one has an empty side."""
    marks, count = [*before, *after], len(before)
    shares = np.zeros((len(marks), len(marks)))
    for old, new in np.ndindex(count, len(after)):
        shares[old, count + new] = _shared(before[old], after[new])
    subtypes = np.array([mark.lesion["subtype"] for mark in marks])
    links = (shares >= SAME_FROM) & (subtypes[:, None] == subtypes)
    # Blood that touches a clot is not that clot, so another subtype is a last resort.
    is_alone = ~(links.any(0) | links.any(1))
    links |= (shares >= RETYPED_FROM) & (is_alone[:, None] | is_alone)
    total, groups = connected_components(links, directed=False)
    members = (np.flatnonzero(groups == group) for group in range(total))
    return [([marks[n] for n in each if n < count], [marks[n] for n in each if n >= count]) for each in members]


def is_near_any(marks: Sequence[Mark], others: Sequence[Mark]) -> bool:
    return any(_shared(mark, other) >= SAME_FROM for mark in marks for other in others)


def total_ml(marks: Sequence[Mark]) -> float:
    return round_ml(sum(mark.lesion["volume_ml"] for mark in marks))


def _shared(first: Mark, second: Mark) -> float:
    """The share of the smaller that lies near the larger."""
    small, large = sorted((first, second), key=lambda mark: mark.lesion["volume_ml"])
    return float(np.isfinite(KDTree(large.places).query(small.places, distance_upper_bound=NEAR_MM)[0]).mean())

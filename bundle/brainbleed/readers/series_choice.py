"""Chooses the stack of a study that is best for finding blood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from brainbleed.errors import InputError
from brainbleed.imaging.scan import Scan
from brainbleed.quality.checks import Assessment, assess
from brainbleed.quality.contrast import CONTRAST
from brainbleed.quality.survey import UnsuitableScanError
from brainbleed.readers.dicom_stack import Stack
from brainbleed.readers.series_traits import image_warnings, is_axial, is_body, objection, spectral_distance

# Between equals, one that is this much noisier or more blurred loses.
CLEARLY_WORSE = 1.2
SHORT_MM = 80
# Two whole scans of one head agree on its volume far better than this.
SAME_HEAD_TOLERANCE = 0.08


class Rank(NamedTuple):
    """Smaller is better, and an earlier field outweighs the later ones."""

    is_body: bool
    has_contrast: bool
    has_poor_image: bool
    is_named_poor: bool
    has_gaps: bool
    is_not_axial: bool
    is_short: bool
    spectral_distance: float
    is_derived: bool
    spacing_distance: int


SHORTCOMINGS = (
    *("not a head", "with contrast", "a poorer image", "a bone kernel or a dual-energy image", "incomplete"),
    *("not axial", "short", "less like a conventional image", "derived", "further from 5 mm slices"),
)


def load_best(stacks: Sequence[Stack]) -> Scan:
    """Reads the stacks that could be the best, as far as their headers tell, and keeps the one that is."""
    reasons = {stack: reason for stack in stacks if (reason := objection(stack))}
    ranks = {stack: _rank(stack) for stack in stacks if stack not in reasons}
    best: tuple[Stack, Assessment] | None = None
    whole_heads_ml: dict[Stack, float] = {}
    # A repeat is made because the scan before it was not good enough, so of equals the latest comes first.
    for stack in sorted(sorted(ranks, key=lambda stack: stack.latest, reverse=True), key=ranks.__getitem__):
        if best and ranks[stack] > ranks[best[0]]:
            continue
        try:
            found = assess(stack.load())
        except UnsuitableScanError as error:
            reasons[stack] = f"unsuitable: {error}"
            continue
        ranks[stack] = _rank(stack, found)
        if not found.scan.limitations:
            whole_heads_ml[stack] = found.cavity_ml
        if not best or ranks[stack] < ranks[best[0]] or (ranks[stack] == ranks[best[0]] and _wins(stack, found, *best)):
            best = stack, found
    if best is None:
        listed = "; ".join(f"{stack.name} is {reasons[stack]}" for stack in stacks[:6])
        raise InputError(f"it has no head CT series: {listed}")
    chosen, found = best
    others = [
        stack.summary() | {"reason": reasons.get(stack) or _shortcoming(ranks[stack], ranks[chosen])}
        for stack in stacks
        if stack is not chosen
    ]
    rivals = [stack for stack in ranks if stack is not chosen and stack not in reasons]
    stated = [CONTRAST] * (chosen.has_contrast and not found.has_contrast) + image_warnings(chosen)
    return replace(
        found.scan,
        series=found.scan.series | {"others": others},
        limitations=found.scan.limitations + stated + _left_out(chosen, stacks) + _other_heads(chosen, whole_heads_ml),
        warnings=found.scan.warnings + _unread_rivals(chosen, rivals, ranks),
    )


def _rank(stack: Stack, found: Assessment | None = None) -> Rank:
    """Without ``found``, the best rank that the stack can have."""
    return Rank(
        is_body(stack),
        stack.has_contrast or bool(found and found.has_contrast),
        bool(found and found.has_poor_image),
        bool(image_warnings(stack)),
        bool(found and found.has_gaps),
        not is_axial(stack),
        stack.length_mm < SHORT_MM,
        spectral_distance(stack),
        "DERIVED" in stack.first.image_type,
        max(round(abs(stack.grid.slice_mm - 5) * 2) - 1, 0),
    )


def _wins(stack: Stack, found: Assessment, later: Stack, later_found: Assessment) -> bool:
    """Whether a stack beats a later one of the same rank. Blur hides noise, so noise counts only between kernels."""
    if found.has_gaps and stack.length_mm != later.length_mm:
        return stack.length_mm > later.length_mm
    ours, theirs = found.fidelity, later_found.fidelity
    if stack.first.kernel != later.first.kernel:
        return CLEARLY_WORSE * ours.grain_hu < theirs.grain_hu
    return CLEARLY_WORSE * ours.blur_mm < theirs.blur_mm


def _shortcoming(its: Rank, best: Rank) -> str:
    worse = (name for name, a, b in zip(SHORTCOMINGS, its, best, strict=True) if a > b)
    return next(worse, "no better than the series used")


def _left_out(chosen: Stack, stacks: Sequence[Stack]) -> list[str]:
    siblings = [s for s in stacks if s.first.series_uid in chosen.series_uids and not objection(s) and is_axial(s)]
    count = sum(len(s.slices) for s in siblings if s is not chosen and not _is_another_pass(s, chosen))
    return [f"{count} slices of the series have another angle or pixel size and were not read."] * bool(count)


def _other_heads(chosen: Stack, volumes_ml: dict[Stack, float]) -> list[str]:
    """An anonymizer can leave nothing in the headers that tells two patients apart."""
    return [
        f"The head in {stack.name} has another size, so it may be another patient's. Give each its own input."
        for stack, ml in volumes_ml.items()
        if chosen in volumes_ml and abs(ml / volumes_ml[chosen] - 1) > SAME_HEAD_TOLERANCE
    ][:4]


def _is_another_pass(stack: Stack, chosen: Stack) -> bool:
    """Whether it shows nothing much beyond the chosen stack, at the same angle."""
    is_parallel = abs(stack.grid.normal @ chosen.grid.normal) > 0.999
    return is_parallel and stack.span[0] > chosen.span[0] - 20 and stack.span[1] < chosen.span[1] + 20


def _unread_rivals(chosen: Stack, rivals: Sequence[Stack], ranks: dict[Stack, Rank]) -> list[str]:
    """Names the stacks that may show what the chosen one does not."""
    warnings = []
    for stack in rivals:
        if stack.first.series_uid in chosen.series_uids and _is_another_pass(stack, chosen):
            warnings.append(f"The series holds another pass of {len(stack.slices)} slices, which was not used.")
        elif ranks[chosen].has_gaps and ranks[stack][:4] <= ranks[chosen][:4] and not _is_another_pass(stack, chosen):
            warnings.append(f"More of the head may be in {stack.name}, which cannot be joined to the series used.")
    return list(dict.fromkeys(warnings))[:4]

"""Builds a study's stacks: a series is split into its passes, and the parts of one head are joined."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from brainbleed.imaging.geometry import HOLE_FACTOR, POSITION_TOLERANCE_MM
from brainbleed.readers.dicom_headers import Frame
from brainbleed.readers.dicom_stack import Stack
from brainbleed.readers.series_traits import is_body, is_sharp, objection

MIN_PASS_SLICES = 6
MAX_JOINED_GAP_MM, MAX_JOINED_OVERLAP_MM = 60, 40


def build_stacks(frames: Sequence[Frame]) -> list[Stack]:
    by_series: dict[str, list[Stack]] = defaultdict(list)
    for frame in frames:
        stacks = by_series[frame.series_uid]
        if stack := next((stack for stack in stacks if _is_alike(stack.first, frame)), None):
            stack.frames.append(frame)
        else:
            stacks.append(Stack([frame]))
    stacks = [stack for stacks in by_series.values() for stack in stacks]
    passes = [each for stack in stacks if not objection(stack) for each in _passes(stack)]
    # Where each slice has a series of its own, thin and thick ones must not be strung together.
    alike = _chain(passes, lambda a, b: not any(_unlikeness(a, b)[:3]) and _joins_series(a, b))
    return _chain(alike, _joins_series) + [stack for stack in stacks if objection(stack)]


def _is_alike(a: Frame, b: Frame) -> bool:
    """Whether two images can be slices of one volume."""

    def close(x: np.ndarray | None, y: np.ndarray | None) -> bool:
        return x is y if x is None or y is None else bool(np.abs(x - y).max() < 1e-3)

    layouts = [(f.size, f.is_aside, f.position is None, f.energy_kev, f.material) for f in (a, b)]
    return layouts[0] == layouts[1] and close(a.orientation, b.orientation) and close(a.spacing, b.spacing)


def _passes(stack: Stack) -> list[Stack]:
    """A step-and-shoot scan numbers each rotation anew, so acquisitions that follow on make one pass."""
    acquisitions = defaultdict(list)
    for frame in stack.frames:
        acquisitions[frame.order[0]].append(frame)
    pieces = [Stack(frames) for frames in acquisitions.values()] if len(acquisitions) > 1 else _sweeps(stack)
    passes = _chain(pieces, _follows_on)
    # Passes that were meant to interleave leave holes when they are taken apart.
    if any(len(each.slices) > 2 and _is_sparse(each) for each in passes) and not _is_sparse(stack):
        return [stack]
    return passes


def _sweeps(stack: Stack) -> list[Stack]:
    """The runs in which the instance numbers go steadily one way, if there are a few long ones."""
    frames = sorted({frame.uid: frame for frame in stack.frames}.values(), key=lambda frame: frame.order)
    steps = np.diff([frame.height for frame in frames])
    turns = (np.flatnonzero(steps * np.median(steps) < 0) + 1).tolist() if len(steps) else []
    runs = [frames[start:end] for start, end in pairwise([0, *turns, len(frames)])]
    is_swept = 1 < len(runs) <= 4 and min(map(len, runs)) >= MIN_PASS_SLICES
    return [Stack(run) for run in runs] if is_swept else [stack]


def _is_sparse(stack: Stack) -> bool:
    return bool(np.median(stack.grid.gaps) > HOLE_FACTOR * (stack.first.thickness or np.inf))


def _chain(parts: Sequence[Stack], continues: Callable[[Stack, Stack], bool]) -> list[Stack]:
    """Joins each part, from the lowest up, to the most similar stack that it continues."""
    chains: list[Stack] = []
    for part in sorted(parts, key=lambda part: (part.span[0], part.first.order)):
        if candidates := [chain for chain in chains if continues(chain, part)]:
            chain = min(candidates, key=lambda chain: _unlikeness(chain, part))
            beyond = chain.span[1] + POSITION_TOLERANCE_MM
            chains[chains.index(chain)] = Stack(chain.frames + [f for f in part.frames if f.height > beyond])
        else:
            chains.append(part)
    return chains


def _unlikeness(chain: Stack, part: Stack) -> tuple:
    a, b = chain.frames[-1], part.first
    thickness = abs((a.thickness or 0) - (b.thickness or 0))
    return a.kernel != b.kernel, thickness, a.description != b.description, abs(a.order[0] - b.order[0])


def _follows_on(chain: Stack, part: Stack) -> bool:
    """Whether ``part`` goes on where ``chain`` ends, with little of either imaged twice."""
    overlap = chain.span[1] - part.span[0]
    shortest = min(np.ptp(chain.span), np.ptp(part.span))
    return part.span[1] > chain.span[1] + POSITION_TOLERANCE_MM and overlap <= min(MAX_JOINED_OVERLAP_MM, shortest / 2)


def _joins_series(chain: Stack, part: Stack) -> bool:
    a, b = chain.first, part.first
    is_near = part.span[0] - chain.span[1] < MAX_JOINED_GAP_MM
    return _is_alike(a, b) and _traits(chain) == _traits(part) and is_near and _follows_on(chain, part)


def _traits(stack: Stack) -> tuple:
    first = stack.first
    origin = first.frame_of_reference, first.index is None, "DERIVED" in first.image_type
    return *origin, first.has_contrast, is_sharp(stack), is_body(stack)

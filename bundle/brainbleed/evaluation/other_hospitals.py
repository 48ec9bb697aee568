"""Judges a model on heads from other hospitals, which have a reading but no mask of the blood."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from brainbleed.findings.result import Result, format_ml
from brainbleed.imaging.scan import Scan
from brainbleed.inference.segmenter import Segmenter
from brainbleed.labels import SUBTYPES
from brainbleed.readers import load_label, load_scan
from brainbleed.simulation.alterations import ALTERATIONS, INFANT_SCALE, Alterer

# What two of CQ500's three radiologists read. In case 1 only one named the ventricular blood, which is plain to see.
READINGS = {
    "cq500/CQ500-CT-1": {"intraparenchymal", "subarachnoid", "intraventricular"},
    "cq500/CQ500-CT-4": {"epidural", "intraparenchymal"},
    "cq500/CQ500-CT-13": {"intraparenchymal", "subdural", "epidural"},
    "cq500/CQ500-CT-84": {"subarachnoid"},
    "cq500/CQ500-CT-86": {"subdural"},
    "cq500/CQ500-CT-457": {"intraparenchymal", "intraventricular"},
    "cq500/CQ500-CT-5": set(),
    "cq500/CQ500-CT-42": set(),
    "dicom/ge-tilt-uneven": set(),
}
HAS_REAL_SUBDURAL = {"0133"}
MIN_BLEED_ML, VOLUME_TOLERANCE = 5, 0.15
Table = list[list[str]]


def stroke_patients(segmenter: Segmenter, folder: Path, remainder: int) -> Table:
    """PHE-SICH's patients whose number is even, or odd. Each has a deep clot inside the box of its mark."""
    found, parenchymal, extra_axial = [], [], []
    for path in (path for path in sorted(folder.glob("*.nii.gz")) if int(path.name[:4]) % 2 == remainder):
        result = segmenter(scan := load_scan(path))
        box = load_label(folder / "marks" / path.name, scan.grid, {1: 1, 2: 0, 3: 1})
        found.append(bool(result.mask[box > 0].any()))
        parenchymal.append(result.hemorrhage and _main_subtype(result) == "intraparenchymal")
        if path.name[:4] not in HAS_REAL_SUBDURAL:
            extra_axial.append(bool(result.volume_ml["subdural"] or result.volume_ml["epidural"]))
    return [
        ["PHE-SICH", "Clot found", "Mainly intraparenchymal", "A false subdural or epidural"],
        [("even", "odd")[remainder] + " patients", *map(_count, (found, parenchymal, extra_axial))],
    ]


def read_heads(segmenter: Segmenter, data: Path) -> Table:
    table = [["Head", "Probability", "Found, mL", "Read, and not found"]]
    for name, read in READINGS.items():
        result = segmenter(load_scan(data / name))
        found = {subtype: ml for subtype in SUBTYPES.values() if (ml := result.volume_ml[subtype])}
        listed = ", ".join(f"{subtype} {format_ml(ml)}" for subtype, ml in found.items())
        table.append(
            [Path(name).name, f"{result.probability:.2f}", listed or "none", ", ".join(sorted(read - set(found)))]
        )
    return table


def altered_heads(segmenter: Segmenter, data: Path) -> Table:
    """A bleed's volume is compared with the same model's in the head as it was."""
    outcomes: dict[str, tuple[list[bool], list[bool], list[bool]]] = {name: ([], [], []) for name in ALTERATIONS}
    for seed, (head, read) in enumerate(READINGS.items()):
        plain = segmenter(load_scan(data / head))
        for name, scan in _altered(plain, seed):
            result, (normal, kept, outside) = segmenter(scan), outcomes[name]
            expected = plain.volume_ml["total"] * (INFANT_SCALE**3 if name == "infant_size" else 1)
            if not read:
                normal.append(not result.hemorrhage)
            elif plain.volume_ml["total"] > MIN_BLEED_ML:
                kept.append(abs(result.volume_ml["total"] - expected) <= VOLUME_TOLERANCE * expected)
            outside.append(_is_outside(result.mask, plain.scan if scan.hu.shape == plain.mask.shape else scan))
    rows = {name.replace("_", " "): lists for name, lists in outcomes.items()}
    totals = [[each for lists in outcomes.values() for each in lists[column]] for column in range(3)]
    return [
        ["Alteration", "Normal heads stay normal", "Bleeds keep their volume within 15%", "Blood outside the head"],
        *([name, *map(_count, lists)] for name, lists in rows.items()),
        ["all", *map(_count, totals)],
    ]


def _altered(plain: Result, seed: int) -> Iterator[tuple[str, Scan]]:
    alterer = Alterer(plain.scan, plain.mask, seed)
    return ((name, alter(alterer)) for name, alter in ALTERATIONS.items())


def _is_outside(mask: np.ndarray, scan: Scan) -> bool:
    planes = (index for index in range(len(mask)) if mask[index].any())
    return any(mask[index][~ndimage.binary_fill_holes(scan.hu[index] > -400)].any() for index in planes)


def _main_subtype(result: Result) -> str:
    return max(SUBTYPES.values(), key=result.volume_ml.__getitem__)


def _count(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"

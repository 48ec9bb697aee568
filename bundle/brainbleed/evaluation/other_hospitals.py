"""Judges a model on heads from other hospitals, which have a reading but no mask of the blood."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from brainbleed.evaluation.figures import Table, share_with_interval
from brainbleed.findings.lesions import format_ml
from brainbleed.findings.result import Result
from brainbleed.imaging.scan import Scan
from brainbleed.inference.segmenter import Segmenter
from brainbleed.labels import SUBTYPES
from brainbleed.prepare.tables import read_table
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
DEEP = ("basal_ganglia", "thalamus")


def stroke_patients(segmenter: Segmenter, folder: Path, remainder: int) -> Table:
    """PHE-SICH's patients whose number is even, or odd. Each has a deep clot inside the box of its mark."""
    sides = {row["patient"]: row["side"] for _, row in read_table(folder / "sides.csv", ["patient", "side"])}
    outcomes = defaultdict(list)
    for path in (path for path in sorted(folder.glob("*.nii.gz")) if int(path.name[:4]) % 2 == remainder):
        patient, result = path.name[:4], segmenter(scan := load_scan(path))
        marks = load_label(folder / "marks" / path.name, scan.grid)
        clot = next((lesion for lesion in result.lesions if lesion.subtype == "intraparenchymal"), None)
        outcomes["Clot found"].append(bool(result.mask[marks % 2 == 1].any()))
        outcomes["Mainly intraparenchymal"].append(result.hemorrhage and _main_subtype(result) == "intraparenchymal")
        if patient not in HAS_REAL_SUBDURAL:
            outcomes["A false subdural or epidural"].append(
                bool(result.volume_ml["subdural"] or result.volume_ml["epidural"])
            )
        outcomes["Side as documented"].append(bool(clot and clot.side == sides[patient]))
        if result.effects:
            outcomes["Clot in the basal ganglia or thalamus"].append(bool(clot and clot.location in DEEP))
    return [
        [f"PHE-SICH, {('even', 'odd')[remainder]} patients", "Figure"],
        *([name, share_with_interval(each)] for name, each in outcomes.items()),
    ]


def read_heads(segmenter: Segmenter, data: Path) -> Table:
    table = [["Head", "Probability", "Found, mL", "Read, and not found", "Midline shift, mm"]]
    for name, read in READINGS.items():
        result = segmenter(load_scan(data / name))
        found = {subtype: ml for subtype in SUBTYPES.values() if (ml := result.volume_ml[subtype])}
        listed = ", ".join(f"{subtype} {format_ml(ml)}" for subtype, ml in found.items())
        missed, shift = ", ".join(sorted(read - set(found))), result["midline_shift_mm"]
        table.append([Path(name).name, f"{result.probability:.2f}", listed or "none", missed, str(shift)])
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

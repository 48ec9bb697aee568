"""Judges the anatomy, the locations and the midline shift, where there is a truth or a bound for them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from brainbleed.evaluation.figures import Table, mean_with_interval, share_with_interval
from brainbleed.findings.lesions import lesion_regions
from brainbleed.findings.location import volumes_by_location
from brainbleed.findings.midline_shift import DIRECTION_FROM_MM, measure_shift
from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.midline import midline_by_anatomy
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.inference.segmenter import Segmenter
from brainbleed.labels import VENTRICLES
from brainbleed.prepare.atlases import list_atlases
from brainbleed.prepare.ct_ich import find_release, list_patients
from brainbleed.readers import load_scan
from brainbleed.simulation.alterations import rescanned
from brainbleed.simulation.atlas import Atlas
from brainbleed.simulation.simulator import SimulatedHead, Simulator, load_numbers

SIMULATED_HEADS, MOVES, MIN_LESION_ML = 24, 10, 1


def true_anatomy(head: SimulatedHead, grid: ModelGrid) -> Anatomy:
    leftness = ndimage.gaussian_filter(grid.from_scan(head.is_left) - 0.5, (0, 1, 1))
    return Anatomy(grid, grid.labels_from_scan(head.region), leftness)


def simulated_heads(segmenter: Segmenter, atlas_dir: Path) -> Table:
    """From the label maps that training leaves out. The truth is the same measurement on the true anatomy."""
    atlases = [Atlas.load(path) for path in list_atlases(atlas_dir, "test")]
    simulator, errors, overlaps, is_right = Simulator(load_numbers(), field_of_view_mm=216), [], [], []
    for seed in range(SIMULATED_HEADS):
        head = simulator(atlases[seed % len(atlases)], seed)
        reading = segmenter.read(head.scan)
        found, truth = reading.anatomy, true_anatomy(head, reading.head.grid)
        assert found
        shifts = [measure_shift(each, midline_by_anatomy(each)) for each in (truth, found)]
        if shifts[0] and shifts[1]:
            errors.append(abs(shifts[0].to_left_mm - shifts[1].to_left_mm))
        ventricles = np.array([each.has(*VENTRICLES) for each in (truth, found)])
        overlaps.append(2 * ventricles.all(0).sum() / ventricles.sum())
        grid = head.scan.grid
        for label, region in lesion_regions(head.subtype * (head.blood > 0.5), grid):
            if region.volume_ml >= MIN_LESION_ML:
                lesion = label, grid.to_patient(*region.voxels), grid.voxel_ml[region.voxels[0]]
                is_right.append(len({next(iter(volumes_by_location(*lesion, each))) for each in (truth, found)}) == 1)
    return [
        ["Simulated heads", "Error of the shift, mm", "Dice of the ventricles", "Location of a true lesion right"],
        [
            f"{SIMULATED_HEADS}, {len(errors)} with a shift measured",
            *map(mean_with_interval, (errors, overlaps)),
            share_with_interval(is_right),
        ],
    ]


def normal_heads(segmenter: Segmenter, ct_ich: Path) -> Table:
    release = find_release(ct_ich)
    assert release
    pairs = (patient.load() for patient in list_patients(release))
    results = (segmenter(scan) for scan, label in pairs if not label.any())
    shifts, complete = zip(*((result["midline_shift_mm"], result.complete) for result in results), strict=True)
    is_small = [shift is not None and shift < DIRECTION_FROM_MM for shift in shifts]
    greatest = f"{max(shift or 0 for shift in shifts):.1f}"
    return [
        ["CT-ICH", "Shift under 2 mm", "Greatest shift, mm", "Complete"],
        ["normal heads", share_with_interval(is_small), greatest, share_with_interval(complete)],
    ]


def moved_heads(segmenter: Segmenter, paths: Sequence[Path]) -> Table:
    """Each head is turned by up to 8 degrees about each axis, moved, and sliced again."""
    table = [
        [
            "Head, moved ten ways",
            "Mean volume, mL",
            "Its standard deviation",
            "Its range",
            "Standard deviation of the shift, mm",
        ]
    ]
    for path in paths:
        scan, rng = load_scan(path), np.random.default_rng(0)
        moves = [
            (Rotation.from_rotvec(rng.uniform(-8, 8, 3), degrees=True), rng.uniform(-2.5, 2.5, 3)) for _ in range(MOVES)
        ]
        results = (segmenter(rescanned(scan, *move)) for move in moves)
        volumes, shifts = np.array([(each.volume_ml["total"], each["midline_shift_mm"]) for each in results], float).T
        spreads = (f"{spread / volumes.mean():.1%}" for spread in (volumes.std(ddof=1), np.ptp(volumes)))
        table.append([path.name, f"{volumes.mean():.1f}", *spreads, f"{np.nanstd(shifts, ddof=1):.1f}"])
    return table

"""Turns SynthSeg's whole-head label maps into the atlases that the simulator draws on."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from nibabel import orientations
from tqdm import tqdm

from brainbleed.errors import InputError, naming
from brainbleed.files import atomic, read_json, write_json
from brainbleed.readers.file_listing import File
from brainbleed.readers.volume_file import read_volume, volume_stem
from brainbleed.simulation.atlas import build_atlas
from brainbleed.workflow import briefly

INDEX, FORMAT_VERSION = "atlases.json", 1
HELD_OUT_EVERY = 6  # Three of the twenty maps are kept for testing.


def find_label_maps(source: Path) -> list[Path]:
    return sorted(source.glob("training_seg_*.nii*")) if source.is_dir() else []


def prepare_label_maps(maps: list[Path], output: Path) -> str:
    names = [f"{volume_stem(path)}.pt" for path in maps]
    test = names[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    with atomic(output.resolve()) as staged, ThreadPoolExecutor(2) as pool:
        staged.mkdir()
        written = pool.map(_write_atlas, maps, [staged / name for name in names])
        list(tqdm(written, "Preparing", len(maps), leave=False, unit="map", disable=None))
        training = [name for name in names if name not in test]
        write_json(staged / INDEX, {"format_version": FORMAT_VERSION, "training": training, "test": test})
    return f"{output}: {len(training)} atlases to simulate from, and {len(test)} that are kept for testing"


@briefly
def list_atlases(folder: str | Path, split: str = "training") -> list[Path]:
    if not (names := read_json(Path(folder) / INDEX).get(split)):
        raise InputError(f"{folder}: it has no {split} atlases; make them with `brainbleed prepare LABEL_MAPS -o DIR`")
    return [Path(folder) / name for name in names]


def _write_atlas(path: Path, target: Path) -> None:
    with naming(path):
        volume = read_volume(File(path))
        if not np.allclose([volume.grid.slice_mm, *volume.grid.pixel_mm], 1, atol=0.02):
            raise InputError("its voxels are not 1 mm cubes, as those of SynthSeg's label maps are")
        stored = orientations.io_orientation(volume.grid.affine)
        change = orientations.ornt_transform(stored, orientations.axcodes2ornt("SPL"))
        build_atlas(orientations.apply_orientation(volume.stored.T, change)).save(target)

"""A stack of parallel DICOM images, and its decoding into a scan."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.pixels import iter_pixels

from brainbleed.errors import InputError
from brainbleed.imaging.geometry import POSITION_TOLERANCE_MM, SliceGrid
from brainbleed.imaging.scan import AIR_HU, Scan, to_hounsfield
from brainbleed.readers import dicom_codecs
from brainbleed.readers.dicom_headers import Frame, damaged
from brainbleed.readers.limits import check_field_of_view, check_voxels

DECODING_THREADS = min(os.cpu_count() or 1, 8)


class Stack:
    """Images that share their size, orientation and pixel spacing."""

    def __init__(self, frames: list[Frame]) -> None:
        self.first, self.frames = frames[0], frames

    @property
    def name(self) -> str:
        first = self.first
        parts = ["series", str(first.series_number or ""), first.description and repr(first.description)]
        return " ".join(filter(None, parts))

    @property
    def series_uids(self) -> list[str]:
        return list(dict.fromkeys(frame.series_uid for frame in self.frames))

    @property
    def latest(self) -> tuple:
        """Orders stacks by when they were made."""
        return max((frame.time, frame.series_number or 0, frame.order, frame.series_uid) for frame in self.frames)

    @property
    def has_geometry(self) -> bool:
        first = self.first
        if first.position is None or first.orientation is None or first.spacing is None:
            return False
        return bool(
            first.spacing.min() > 0 and abs(np.linalg.norm(np.cross(*first.orientation.reshape(2, 3))) - 1) < 0.02
        )

    @cached_property
    def span(self) -> tuple[float, float]:
        heights = [frame.height for frame in self.frames]
        return min(heights), max(heights)

    @property
    def length_mm(self) -> float:
        return float(self.grid.extents.sum())

    @cached_property
    def slices(self) -> list[list[Frame]]:
        """The images at each position, in order of their height. The first is used."""
        slices: list[list[Frame]] = []
        for frame in sorted(self.frames, key=lambda frame: frame.height):
            if slices and frame.height - slices[-1][0].height < POSITION_TOLERANCE_MM:
                slices[-1].append(frame)
            else:
                slices.append([frame])
        return [sorted(frames, key=lambda frame: (frame.has_contrast, frame.order)) for frames in slices]

    @property
    def has_contrast(self) -> bool:
        return any(frames[0].has_contrast for frames in self.slices)

    @cached_property
    def grid(self) -> SliceGrid:
        used = [frames[0] for frames in self.slices]
        across, down = np.reshape(np.asarray(self.first.orientation), (2, 3))
        row_mm, column_mm = np.asarray(self.first.spacing)
        thickness = np.array([frame.thickness or 0 for frame in used])
        return SliceGrid(
            shape=(len(used), *self.first.size),
            origins=np.array([frame.position for frame in used]),
            row_step=down / np.linalg.norm(down) * row_mm,
            column_step=across / np.linalg.norm(across) * column_mm,
            thickness=thickness if (thickness > 0).all() else None,
        )

    def summary(self) -> dict[str, Any]:
        first = self.first
        count = len(self.slices if self.has_geometry else self.frames)
        return {
            "uid": first.series_uid,
            "number": first.series_number,
            "description": first.description,
            "slices": count,
        } | ({"joined_uids": self.series_uids[1:]} if self.series_uids[1:] else {})

    def load(self) -> Scan:
        check_voxels(self.grid.shape)
        check_field_of_view(self.grid)
        hu = np.empty(self.grid.shape, np.int16)
        headers: list[Any] = [None] * len(hu)
        differing = set()

        def store(wanted: list[tuple[int, Frame]]) -> None:
            dataset = _read(wanted[0][1])
            for (index, frame), pixels in zip(wanted, _decode(dataset, [frame for _, frame in wanted]), strict=True):
                if frame is self.slices[index][0]:
                    hu[index], headers[index] = pixels, dataset
                elif np.abs(hu[index] - pixels).mean() > 1:
                    differing.add(index)
            del dataset.PixelData

        used = [(index, frames[0]) for index, frames in enumerate(self.slices)]
        repeats = [(index, frame) for index, frames in enumerate(self.slices) for frame in frames[1:]]
        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            for images in (used, repeats):
                by_file = defaultdict(list)
                for index, frame in images:
                    by_file[frame.file].append((index, frame))
                list(pool.map(store, by_file.values()))

        repeated = f"{len(differing)} positions were imaged more than once; only the first was read."
        return Scan(
            hu,
            self.grid,
            self.summary(),
            limitations=[repeated] * bool(differing),
            dicom_headers=headers,
            dicom_frames=[frame.index for _, frame in used],
        )


def _read(frame: Frame) -> Dataset:
    try:
        with frame.file.open() as stream:
            dataset = pydicom.dcmread(stream, force=True)
    except Exception as error:  # pydicom raises many kinds on a damaged file.
        raise damaged(frame.file, error) from None
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    if "PixelData" not in dataset:
        raise damaged(frame.file, ValueError("its pixels are missing or cut short"))
    return dataset


def _decode(dataset: Dataset, frames: Sequence[Frame]) -> Any:
    """Yields each frame in HU, by its own rescale, with the padding value turned to air."""
    syntax = dataset.file_meta.TransferSyntaxUID
    plugin = dicom_codecs.PLUGIN if syntax in dicom_codecs.CODECS else ""
    if plugin and not dicom_codecs.is_available(syntax):
        raise InputError(f"it is compressed as {syntax.name}, which needs a decoder: pip install {plugin}")
    images = iter_pixels(dataset, indices=[frame.index or 0 for frame in frames], decoding_plugin=plugin)
    for frame in frames:
        try:
            stored = next(images)
        except NotImplementedError:
            raise InputError(f"the file {frame.file.name} has the unsupported transfer syntax {syntax.name}") from None
        except Exception as error:
            raise damaged(frame.file, error) from None
        hu = to_hounsfield(stored * np.float32(frame.slope) + np.float32(frame.intercept))
        if isinstance(padding := dataset.get("PixelPaddingValue"), int):
            # The tag's sign is often wrong, so it is read as the pixels are.
            low, high = np.sort(
                np.array([padding, dataset.get("PixelPaddingRangeLimit") or padding]).astype(stored.dtype)
            )
            # A padding value that real tissue can have would blank that tissue.
            if not -200 < low * frame.slope + frame.intercept < 200:
                hu[(stored >= low) & (stored <= high)] = AIR_HU
        yield hu

"""Reads the files that a sample names."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from brainbleed.errors import InputError, naming
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.scan import Scan, to_hounsfield
from brainbleed.quality.checks import assess
from brainbleed.readers import load_label, load_scan
from brainbleed.transforms.sample import LABEL, as_array, remember


class LoadScand(MapTransform):
    """Turns a path, a MetaTensor or a :class:`Scan` into a checked MetaTensor of HU (1, columns, rows, slices).

    Args:
        keys: the image.
        label_key: if a sample has a path under it, that label is read, checked and put on the image's grid.
    """

    def __init__(self, keys: KeysCollection = "image", label_key: str | None = LABEL) -> None:
        super().__init__(keys)
        self.label_key = label_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            scan = _checked_scan(data[key])
            data[key] = remember(on_scan_grid(scan.hu, scan), scan)
        if self.label_key and isinstance(data.get(self.label_key), str | Path):
            data[self.label_key] = on_scan_grid(load_label(data[self.label_key], scan.grid), scan)
        return data


def on_scan_grid(array: np.ndarray, scan: Scan) -> MetaTensor:
    """An array (slices, rows, columns) in NIfTI's order, with what MONAI's writers need. It is not copied."""
    affine = torch.from_numpy(scan.grid.affine)
    meta = {
        "original_affine": affine,
        "spatial_shape": np.array(array.T.shape),
        "filename_or_obj": scan.source or "scan",
    }
    return MetaTensor(torch.from_numpy(array.T[None]), affine, meta)


def _checked_scan(image: Any) -> Scan:
    if isinstance(image, Scan):
        return image
    if not isinstance(image, torch.Tensor | np.ndarray):
        return load_scan(image)
    source = image.meta.get("filename_or_obj") if isinstance(image, MetaTensor) else None
    with naming(source or "the image"):
        if not isinstance(image, MetaTensor) or image.shape[:-3] not in ((), (1,)) or image.ndim < 3:
            raise InputError("give a path, or a MetaTensor of one volume with its affine")
        values = as_array(image).reshape(image.shape[-3:]).T
        grid = SliceGrid.from_affine(values.shape, as_array(image.affine))
        return assess(
            Scan(to_hounsfield(values.astype(np.float32, order="C")), grid, source=source and str(source))
        ).scan

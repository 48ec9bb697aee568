"""Reads the files that a sample names."""

from collections.abc import Mapping
from typing import Any

from monai.transforms import Transform

from brainbleed.imaging.scan import Scan
from brainbleed.readers import load_label, load_scan


class LoadScand(Transform):
    """Reads ``image`` (a path, or a :class:`Scan` that is read already) into ``scan``.

    With ``label_key``, also replaces that path by the label array, after checking that it lies on the scan's grid.
    """

    def __init__(self, label_key: str | None = None) -> None:
        self.label_key = label_key

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        data = dict(data)
        if not isinstance(data["image"], Scan):
            data["path"], data["image"] = data["image"], load_scan(data["image"])
        data["scan"] = scan = data["image"]
        # MONAI Label's stock app takes the mask's geometry from here.
        data["image_meta_dict"] = {"original_affine": scan.grid.affine, "spatial_shape": scan.grid.shape[::-1]}
        if self.label_key:
            data[self.label_key] = load_label(data[self.label_key], scan.grid)
        return data

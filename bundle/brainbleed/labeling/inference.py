"""MONAI Label's inference task."""

import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from brainbleed.api import segment
from brainbleed.findings.result import Result
from brainbleed.imaging.geometry import LPS_TO_RAS, SliceGrid
from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.imaging.orthogonal_grid import OrthogonalGrid
from brainbleed.labeling.dicomweb import source_of
from brainbleed.labels import LABEL_COLORS, LABEL_NAMES, LABEL_VALUES
from brainbleed.writers.nifti import save_nifti


class SegmentTask(InferTask):
    """Segments with whatever ``current_model`` names, so that new weights serve as soon as they are trained."""

    _one_at_a_time = threading.Lock()

    def __init__(self, current_model: Callable[[], str | Path]) -> None:
        super().__init__(InferType.SEGMENTATION, LABEL_VALUES, 3, "Outlines and types brain hemorrhage on head CT")
        self.current_model = current_model

    def info(self) -> dict[str, Any]:
        return super().info() | {"label_colors": {name: LABEL_COLORS[label] for label, name in LABEL_NAMES.items()}}

    def is_valid(self) -> bool:
        return True

    def segment(self, image: str) -> Result:
        with self._one_at_a_time:
            return segment(source_of(Path(image)), model=self.current_model())

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        result = self.segment(request["image"])
        mask, grid, header = result.mask, result.scan.grid, result.scan.nifti_header
        if header is None and _is_from_ohif(request):
            # OHIF ignores the mask's geometry and lays its voxels on the DICOM slices, in their normal's direction.
            if np.cross(grid.column_step, grid.row_step) @ grid.normal < 0:
                mask, grid = mask[::-1], SliceGrid(grid.shape, grid.origins[::-1], grid.row_step, grid.column_step)
        elif header is None:
            served = OrthogonalGrid(grid)
            mask, grid = served.resample_mask(mask), served.grid
        if request.get("result_dtype") == "uint16":
            mask = mask.astype(np.uint16)
        # The server removes the file when it has sent it.
        stem = Path(tempfile.gettempdir()) / f"mask-{uuid.uuid4().hex}"
        if str(request.get("result_extension", "")).endswith(".nrrd"):
            _save_segmentation_nrrd(path := stem.with_suffix(".seg.nrrd"), mask, grid)
        else:
            save_nifti(path := stem.with_suffix(".nii.gz"), mask, nifti_header(grid) if header is None else header)
        return str(path), {**result, "label_names": LABEL_VALUES}


def _is_from_ohif(request: Mapping[str, Any]) -> bool:
    """Its version 3 plugin alone sends the first, and its version 2 plugin the second."""
    return "restore_label_idx" in request or (request.get("result_extension"), request.get("result_dtype")) == (
        ".nrrd",
        "uint16",
    )


def _save_segmentation_nrrd(path: Path, mask: np.ndarray, grid: SliceGrid) -> None:
    """A plain NRRD label map to any reader. 3D Slicer also finds the segments' names and colors in it."""
    lps = LPS_TO_RAS @ grid.affine
    header = {"space": "left-posterior-superior", "space directions": lps[:3, :3].T, "space origin": lps[:3, 3]}
    header["kinds"] = ["domain"] * 3
    for index, (label, name) in enumerate(LABEL_NAMES.items()):
        color = " ".join(f"{channel / 255:.3f}" for channel in LABEL_COLORS[label])
        extent = " ".join(f"0 {size - 1}" for size in mask.T.shape)
        fields = {"ID": name, "Name": name, "Color": color, "LabelValue": label, "Layer": 0, "Extent": extent}
        header |= {f"Segment{index}_{field}": str(value) for field, value in fields.items()}
    nrrd.write(str(path), mask.T, header, compression_level=1)

"""What a sample holds, beside the keys that a transform's ``keys`` name.

Every array has its channels first. ``image`` is a MetaTensor from loading on, and ``pred`` is one again at the end.
The way back to the scan travels with the image, among its applied operations, which MONAI's loaders and engines keep.
"""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.utils import TraceKeys

from brainbleed.errors import InputError
from brainbleed.imaging.head import Head
from brainbleed.imaging.scan import Scan

CANDIDATES = "candidates"  # Every possible lesion, kept or not.
LABEL = "label"  # Labels on the scan's grid; for training, the share of blood on the model grid.
# For training only, on the model grid: the blood's label, and millimeters from the skull and the midline.
SUBTYPE, DEPTH, SKULL, MIDLINE = "subtype", "depth", "skull", "midline"
ANATOMY = "anatomy"  # What the network found. Of a simulated crop: each pixel's region, side and edema.
PLACE = "place"  # Where a crop is from: scan, slab, row, column.
CROP_SIZE = "crop_size"


def as_array(value: Any) -> np.ndarray:
    """Without a copy, and without the cost of a MetaTensor's bookkeeping."""
    return value.as_subclass(torch.Tensor).numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)


def with_values(image: MetaTensor, values: np.ndarray) -> MetaTensor:
    return MetaTensor(
        torch.from_numpy(values), meta=dict(image.meta), applied_operations=list(image.applied_operations)
    )


def remember(image: MetaTensor, found: Scan | Head) -> MetaTensor:
    image.push_applied_operation({TraceKeys.CLASS_NAME: type(found).__name__, TraceKeys.EXTRA_INFO: {"found": found}})
    return image


def scan_of(image: Any) -> Scan:
    """What :class:`LoadScand` read. It holds what an affine cannot: uneven gaps, and the scan's warnings."""
    return _recall(image, Scan, "LoadScand")


def head_of(image: Any) -> Head:
    """What :class:`ToModelGridd` found, with the grid that leads back to the scan."""
    return _recall(image, Head, "ToModelGridd")


def _recall(image: Any, kind: type, step: str) -> Any:
    operations = getattr(image, "applied_operations", [])
    # A batch has a list for each of its images.
    for operation in reversed(operations[0] if getattr(image, "is_batch", False) else operations):
        if operation.get(TraceKeys.CLASS_NAME) == kind.__name__:
            return operation[TraceKeys.EXTRA_INFO]["found"]
    raise InputError(f"the image has not been through {step}")

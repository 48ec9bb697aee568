"""The work-around for MONAI Label 0.8.5's old dependencies."""

import sys
from importlib.util import find_spec
from types import ModuleType

from brainbleed.errors import InputError

# MONAI Label imports these at its start, for conversions that our app does itself. pydicom-seg does not work with
# pydicom 3, and itk is 1.5 GB.
UNUSED_MODULES = ("pydicom_seg", "itk")


def make_monailabel_importable() -> None:
    if find_spec("monailabel") is None:
        raise InputError("MONAI Label is not installed; run `scripts/setup label`, or see docs/monai-label.md")
    # MONAI looks for itk as it is imported, and must not find the stand-in.
    import monai  # noqa: F401

    for name in UNUSED_MODULES:
        sys.modules.setdefault(name, ModuleType(name))

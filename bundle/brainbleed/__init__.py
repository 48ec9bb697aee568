"""Outline, type and measure brain hemorrhage on head CT.

Importing this package loads neither torch nor MONAI, so that the command line answers at once.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainbleed.errors import InputError

if TYPE_CHECKING:
    from brainbleed.api import measure, segment, segment_all

__version__ = "0.4.0"
__all__ = ["BUNDLE_NAME", "InputError", "bundle_root", "measure", "segment", "segment_all"]

BUNDLE_NAME = "brain_hemorrhage_ct_segmentation"


def bundle_root() -> Path:
    """The folder that holds ``configs/`` and ``models/``: inside the wheel, or else the checkout."""
    package = Path(__file__).resolve().parent
    packed = package / "_bundle" / BUNDLE_NAME
    return packed if packed.is_dir() else package.parents[1]


def __getattr__(name: str) -> Any:
    if name in ("measure", "segment", "segment_all"):
        from brainbleed import api

        return getattr(api, name)
    raise AttributeError(f"module 'brainbleed' has no attribute {name!r}")

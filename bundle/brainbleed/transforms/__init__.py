"""MONAI dictionary transforms for head CT."""

from brainbleed.transforms.anatomy import FindAnatomyd
from brainbleed.transforms.clahe import CLAHEd
from brainbleed.transforms.contrast import RandBloodContrastd
from brainbleed.transforms.crops import RandSlabCropd, TrainingPlanesd
from brainbleed.transforms.lesions import FindLesionsd, ToScanGridd
from brainbleed.transforms.loading import LoadScand
from brainbleed.transforms.preprocessing import StackWindowsd, ToModelGridd
from brainbleed.transforms.scanner import RandScannerd
from brainbleed.transforms.synthetic import RandSyntheticBleedd

__all__ = [
    "CLAHEd",
    "FindAnatomyd",
    "FindLesionsd",
    "LoadScand",
    "RandBloodContrastd",
    "RandScannerd",
    "RandSlabCropd",
    "RandSyntheticBleedd",
    "StackWindowsd",
    "ToModelGridd",
    "ToScanGridd",
    "TrainingPlanesd",
]

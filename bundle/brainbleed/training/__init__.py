"""The parts that ``train.json`` puts around MONAI's trainer."""

from brainbleed.training.batches import EpochSampler, blood_and_subtype_batch
from brainbleed.training.dataset import CropDataset
from brainbleed.training.handlers import AverageWithStart, Checkpoints, Validation
from brainbleed.training.mistakes import MistakeMiner, Mistakes
from brainbleed.training.optimizer import Muon
from brainbleed.training.progress import Progress
from brainbleed.training.record import RunRecord, describe_run
from brainbleed.training.simulated import SimulatedCrops
from brainbleed.training.teacher import AnatomyTeacher

__all__ = [
    "AnatomyTeacher",
    "AverageWithStart",
    "Checkpoints",
    "CropDataset",
    "EpochSampler",
    "MistakeMiner",
    "Mistakes",
    "Muon",
    "Progress",
    "RunRecord",
    "SimulatedCrops",
    "Validation",
    "blood_and_subtype_batch",
    "describe_run",
]

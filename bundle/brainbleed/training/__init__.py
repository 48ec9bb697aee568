"""The parts that ``train.json`` and ``evaluate.json`` put around MONAI's engines."""

from brainbleed.training.crops import CropDataset, EpochSampler, MistakeMiner
from brainbleed.training.datalist import load_cases
from brainbleed.training.description import describe_run
from brainbleed.training.optimizer import Muon
from brainbleed.training.progress import Progress
from brainbleed.training.run_folder import RunFolder
from brainbleed.training.scores import CaseScores, ScoreWriter, whole_scan_batch

__all__ = [
    "CaseScores",
    "CropDataset",
    "EpochSampler",
    "MistakeMiner",
    "Muon",
    "Progress",
    "RunFolder",
    "ScoreWriter",
    "describe_run",
    "load_cases",
    "whole_scan_batch",
]

"""The two papers' own protocol, which trains and tests on single slices with blood. See ``configs/paper_*``."""

from brainbleed.papers.oversampling import smote
from brainbleed.papers.scores import SliceScores
from brainbleed.papers.slices import load_slices, split_slices

__all__ = ["SliceScores", "load_slices", "smote", "split_slices"]

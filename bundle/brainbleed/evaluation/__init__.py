"""Scores a model on labeled scans, chooses its thresholds, and cross-validates a recipe."""

from brainbleed.evaluation.held_out import choose_cases
from brainbleed.evaluation.scores import CaseScores, ScoreWriter

__all__ = ["CaseScores", "ScoreWriter", "choose_cases"]

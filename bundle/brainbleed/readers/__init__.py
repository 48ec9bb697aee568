"""Reads what scanners, archives and converters produce."""

from brainbleed.readers.label_file import load_label
from brainbleed.readers.studies import Study, find_studies, find_study, load_scan

__all__ = ["Study", "find_studies", "find_study", "load_label", "load_scan"]

"""Lets a copy that is not installed run as a bundle, by standing in for the package in ``bundle/``."""

import importlib.util
import runpy
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location("brainbleed", Path(__file__).parent / "bundle/brainbleed/__init__.py")
sys.modules["brainbleed"] = _package = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_package)

if __name__ == "__main__":
    runpy.run_module("brainbleed.__main__", run_name="__main__")

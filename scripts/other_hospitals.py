"""Judges a model on heads from other hospitals and on simulated ones, and prints the model card's tables.

    python scripts/other_hospitals.py DATA [--model NAME_OR_FILE] [--atlases DIR] [--tables NAME ...]

DATA holds cq500/, phe-sich/, dicom/ and ct-ich/. PHE-SICH's even patients are for development. Score the odd ones only
once, when a model is final.
"""

import argparse
from pathlib import Path

from brainbleed.evaluation.anatomy import moved_heads, normal_heads, simulated_heads
from brainbleed.evaluation.other_hospitals import altered_heads, read_heads, stroke_patients
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.training.launch import run_script
from brainbleed.writers.tables import markdown_table

MOVED = ("cq500/CQ500-CT-4", "cq500/CQ500-CT-13")
TABLES = {
    "even": lambda segmenter, given: stroke_patients(segmenter, given.data / "phe-sich", 0),
    "read": lambda segmenter, given: read_heads(segmenter, given.data),
    "altered": lambda segmenter, given: altered_heads(segmenter, given.data),
    "normal": lambda segmenter, given: normal_heads(segmenter, given.data / "ct-ich"),
    "moved": lambda segmenter, given: moved_heads(segmenter, [given.data / name for name in MOVED]),
    "simulated": lambda segmenter, given: simulated_heads(segmenter, given.atlases),
    "odd": lambda segmenter, given: stroke_patients(segmenter, given.data / "phe-sich", 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default", metavar="NAME_OR_FILE")
    parser.add_argument("--atlases", type=Path, default="atlases", metavar="DIR", help="the prepared label maps")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[name for name in TABLES if name != "odd"])
    arguments = parser.parse_args()
    segmenter = load_segmenter(arguments.model)
    for name in arguments.tables:
        print(markdown_table(TABLES[name](segmenter, arguments)), flush=True)


if __name__ == "__main__":
    run_script(main)

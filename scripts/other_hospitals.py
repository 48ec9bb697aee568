"""Judges a model on heads from other hospitals, as they are and altered, and prints the model card's tables.

    python scripts/other_hospitals.py DATA [--model NAME_OR_FILE] [--tables NAME ...]

DATA holds cq500/, phe-sich/ and dicom/. PHE-SICH's even patients are for development. Score the odd ones only once,
when a model is final.
"""

import argparse
from pathlib import Path

from brainbleed.evaluation.other_hospitals import altered_heads, read_heads, stroke_patients
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.training.launch import run_script
from brainbleed.writers.tables import markdown_table

TABLES = {
    "even": lambda segmenter, data: stroke_patients(segmenter, data / "phe-sich", 0),
    "odd": lambda segmenter, data: stroke_patients(segmenter, data / "phe-sich", 1),
    "read": read_heads,
    "altered": altered_heads,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default", metavar="NAME_OR_FILE")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["even", "read", "altered"])
    arguments = parser.parse_args()
    segmenter = load_segmenter(arguments.model)
    for name in arguments.tables:
        print(markdown_table(TABLES[name](segmenter, arguments.data)), flush=True)


if __name__ == "__main__":
    run_script(main)

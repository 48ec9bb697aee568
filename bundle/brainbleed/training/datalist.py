"""Reads the datalist that ``brainbleed prepare`` writes."""

import json
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError
from brainbleed.prepare.tables import read_text

DATALIST = "datalist.json"
SPLITS = ("training", "validation", "test", "held_out", "all")
NO_FOLD = -1


def load_cases(dataset_dir: str | Path, split: str, fold: int, missing_ok: bool = False) -> list[dict[str, Any]]:
    """The cases of one split, with whole paths.

    Fold ``fold`` is the validation split, and -1 holds nothing out. ``held_out`` is the test split, if there is one,
    and else the validation split. With ``missing_ok`` no datalist is no cases, so that a config builds without data.
    """
    path = Path(str(dataset_dir)) / DATALIST
    if missing_ok and not path.is_file():
        return []
    if not path.parent.is_dir():
        raise InputError(f"{dataset_dir}: no such folder; give --dataset_dir the output of `brainbleed prepare`")
    if not path.is_file():
        raise InputError(f"{dataset_dir}: it has no {DATALIST}; make one with `brainbleed prepare SOURCE -o DIR`")
    if split not in SPLITS:
        raise InputError(f"--split must be one of {', '.join(SPLITS)}, not {split!r}")
    try:
        datalist = json.loads(read_text(path))
        training, test = (
            [_resolve(case, path.parent) for case in datalist.get(section, [])] for section in ("training", "test")
        )
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    except InputError:
        raise
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise InputError(f"{path}: each of its cases needs an image and a label, and a fold is a number") from None

    places: dict[str, set] = {}
    for case, place in [*((case, case["fold"]) for case in training), *((case, "test") for case in test)]:
        places.setdefault(case["patient"], set()).add(place)
    if leaking := [patient for patient, found in places.items() if len(found) > 1]:
        raise InputError(f"{path}: patient {leaking[0]} is in more than one fold or split")
    if split == "all":
        return training + test
    if split == "held_out":
        split = "test" if test else "validation"
    held_out = [case for case in training if case["fold"] == fold]
    cases = {"training": [case for case in training if case["fold"] != fold], "validation": held_out, "test": test}
    if fold != NO_FOLD and split != "test" and not held_out:
        raise InputError(f"{path}: it has no case in fold {fold}; choose another --fold, or -1 to hold nothing out")
    if not cases[split] and (split, fold) != ("validation", NO_FOLD):
        raise InputError(f"{path}: it has no {split} cases")
    return cases[split]


def _resolve(case: dict[str, Any], folder: Path) -> dict[str, Any]:
    files = {key: str(folder / case[key].replace("\\", "/")) for key in ("image", "label")}
    fold = int(case["fold"]) if "fold" in case else None
    return {**files, "patient": str(case.get("patient", case["image"])), "fold": fold}

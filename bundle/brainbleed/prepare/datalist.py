"""Reads the datalist that ``brainbleed prepare`` writes."""

import json
from pathlib import Path
from typing import Any

from brainbleed.errors import InputError
from brainbleed.prepare.tables import read_text
from brainbleed.workflow import briefly

DATALIST = "datalist.json"
SPLITS = ("training", "validation", "test", "all")
SECTIONS = {"training": "training", "validation": "validation", "test": "test", "testing": "test"}
NO_FOLD = -1


@briefly
def load_cases(dataset_dir: str | Path, split: str, fold: int, missing_ok: bool = False) -> list[dict[str, Any]]:
    """The cases of one split, with whole paths.

    The validation split is fold ``fold`` and any ``validation`` section; fold -1 is no fold. With ``missing_ok`` no
    datalist is no cases, so that a config builds without data.
    """
    path = Path(str(dataset_dir)) / DATALIST
    if missing_ok and not path.is_file():
        return []
    if not path.parent.is_dir():
        raise InputError(f"{dataset_dir}: no such folder; give --dataset_dir the output of `brainbleed prepare`")
    if not path.is_file():
        raise InputError(f"{dataset_dir}: it has no {DATALIST}; make one with `brainbleed prepare SOURCE -o DIR`")
    if split not in SPLITS:
        raise InputError(f"--split must be one of {', '.join(SPLITS)}, held_out or unseen, not {split!r}")
    cases = _read(path)
    if split == "all":
        return cases
    splits = [
        "validation" if case["split"] == "training" and case.get("fold") == fold else case["split"] for case in cases
    ]
    if fold != NO_FOLD and split != "test" and "validation" not in splits:
        raise InputError(f"{path}: it has no case in fold {fold}; choose another --fold, or -1 to hold nothing out")
    if split not in splits and (split, fold) != ("validation", NO_FOLD):
        raise InputError(f"{path}: it has no {split} cases")
    return [case for case, its in zip(cases, splits, strict=True) if its == split]


def _read(path: Path) -> list[dict[str, Any]]:
    try:
        datalist = json.loads(read_text(path))
        for name, section in datalist.items():
            if name not in SECTIONS and isinstance(section, list) and any(isinstance(case, dict) for case in section):
                raise InputError(f"{path}: its section {name!r} is not understood; use training, validation or test")
        cases = [
            _resolve(case, split, path.parent) for name, split in SECTIONS.items() for case in datalist.get(name, [])
        ]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    except InputError:
        raise
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise InputError(f"{path}: each of its cases needs an image and a label, and a fold is a number") from None
    places: dict[str, set] = {}
    for case in cases:
        places.setdefault(case["patient"], set()).add((case["split"], case.get("fold")))
    if leaking := [patient for patient, found in places.items() if len(found) > 1]:
        raise InputError(f"{path}: patient {leaking[0]} is in more than one fold or split")
    return cases


def _resolve(case: dict[str, Any], split: str, folder: Path) -> dict[str, Any]:
    files = {key: str(folder / case[key].replace("\\", "/")) for key in ("image", "label")}
    fold = {"fold": int(case["fold"])} if "fold" in case and split == "training" else {}
    return {**files, "patient": str(case.get("patient", case["image"])), "split": split, **fold}

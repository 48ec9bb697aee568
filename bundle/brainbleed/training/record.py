"""What a training run is: its model, its data and its settings. This alone says whether two runs are the same."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from brainbleed import bundle_root
from brainbleed.errors import InputError, naming
from brainbleed.files import digest, read_json, write_json
from brainbleed.prepare.checksums import case_digest, scan_checksums
from brainbleed.provenance import Provenance
from brainbleed.settings import settings_of
from brainbleed.training.earlier_runs import BEGUN_BY_0_3, is_same_run_of_0_3
from brainbleed.weights import Model, load_tensors, revised
from brainbleed.workflow import briefly

logger = logging.getLogger(__name__)
BEST, LAST, CHECKPOINT, RECORD = "model.pt", "model_last.pt", "checkpoint.pt", "run.json"
MODEL_FIELDS = ("name", "architecture", "preprocessing", "thresholds", "knows_anatomy")
Cases = Sequence[Mapping[str, Any]]


def describe_run(
    defaults: Mapping[str, Any],
    start: Model | None,
    name: str | None,
    knows_anatomy: bool,
    **changes: Mapping[str, Any],
) -> dict[str, Any]:
    """The model to train: that of ``start``, or else ``defaults``, with ``changes`` to its sections.

    A calibration holds only for the weights that it was made for, so none is taken over.
    """
    base = start.description if start else defaults
    base = {**base, "thresholds": base["thresholds"] | {"slope": None}}
    own_name = base["name"] if not start or base["name"].endswith("-fine-tuned") else f"{base['name']}-fine-tuned"
    return revised(base, **changes) | {"name": name or own_name, "knows_anatomy": knows_anatomy}


@briefly
def check_output_dir(output_dir: str | Path) -> None:
    if Path(output_dir).resolve() == (bundle_root() / "models").resolve():
        raise InputError(f"{output_dir}: training never writes over the shipped weights; choose another folder")


def is_finished(folder: Path) -> bool:
    if not (path := folder / CHECKPOINT).exists():
        return False
    with naming(path):
        state = load_tensors(path)
    trainer = state.get("trainer")
    return trainer["iteration"] >= trainer["max_epochs"] * trainer["epoch_length"] if trainer else state["is_finished"]


class RunRecord:
    """A run and its folder.

    Args:
        output_dir: the run's folder.
        description: of the model; see :func:`describe_run`.
        start: the weights that it starts from.
        training: the cases that it learns from.
        validation: the cases that choose its best weights.
        settings: numbers, transforms, losses and all else that shapes the weights.
        is_split_by_patient: false only for a paper's protocol, which tests on other slices of the same patients.
    """

    def __init__(
        self,
        output_dir: str | Path,
        description: Mapping[str, Any],
        start: Model | None,
        training: Cases,
        validation: Cases,
        settings: Mapping[str, Any],
        is_split_by_patient: bool = True,
    ) -> None:
        self.folder, self.start, self.is_split_by_patient = Path(output_dir), start, is_split_by_patient
        self.training, self.validation = training, validation
        self.model = {key: description[key] for key in MODEL_FIELDS}
        self.settings = settings_of(settings)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "init_weights": self.start and self.start.sha256,
            "training data": digest([case_digest(case) for case in self.training]),
            "validation data": digest([case_digest(case) for case in self.validation]),
            **self.settings,
        }

    def check(self) -> None:
        """Refuses a leak between the splits, and a folder that has another run's weights."""
        check_output_dir(self.folder)
        if self.is_split_by_patient:
            self._check_split()
        if not any((self.folder / name).exists() for name in (BEST, CHECKPOINT)):
            return
        if stored := read_json(self.folder / RECORD):
            differing = [
                key for key in self.identity | stored if digest(stored.get(key)) != digest(self.identity.get(key))
            ]
        elif (self.folder / CHECKPOINT).exists():
            differing = [] if is_same_run_of_0_3(self.folder, self) else [BEGUN_BY_0_3]
        else:
            raise InputError(f"{self.folder}: it holds a {BEST} already; choose another --output_dir")
        if differing:
            raise InputError(
                f"{self.folder}: it is from a run with other data or settings ({', '.join(differing)}); "
                "choose another folder"
            )

    def write(self) -> None:
        write_json(self.folder / RECORD, self.identity)

    def describe(self, is_selected: bool) -> dict[str, Any]:
        """What is written beside the weights. ``is_selected`` says that the validation chose them."""
        provenance = Provenance.after(
            self.start.provenance if self.start else None,
            scan_checksums(self.training),
            scan_checksums(self.validation if is_selected else []),
            self.start.identity if self.start else None,
            self.settings,
        )
        return self.model | {"version": digest(self.identity)[:8], "provenance": provenance.as_json()}

    def _check_split(self) -> None:
        patients = {case["patient"] for case in self.training if "patient" in case}
        scans = set(scan_checksums(self.training))
        for case, checksum in zip(self.validation, scan_checksums(self.validation), strict=True):
            if checksum in scans or case.get("patient") in patients:
                raise InputError(f"{case['image']}: its patient is in both the training and the validation data")
        if self.start and set(scan_checksums(self.validation)) & self.start.provenance.seen:
            logger.warning(
                "%s has seen validation scans, so this run's validation figures are too good.", self.start.path
            )

"""MONAI Label's training task, which runs the bundle's own training config."""

import json
import logging
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from monailabel.interfaces.datastore import DefaultLabelTag
from monailabel.interfaces.tasks.train import TrainTask

from brainbleed import bundle_root
from brainbleed.errors import InputError
from brainbleed.files import write_json
from brainbleed.labeling.saved_labels import saved_mapping
from brainbleed.prepare.dataset import Case, write_dataset
from brainbleed.prepare.pairs import Pair, load_pair, patients_of
from brainbleed.weights import load_model

logger = logging.getLogger(__name__)
DEFAULTS = {"max_epochs": 5, "steps_per_epoch": 50, "learning_rate": 0.001, "val_split": 0.0}


class FineTuneTask(TrainTask):
    """Fine-tunes a shipped model on all final labels. Each run has a folder, and serves only once it has succeeded."""

    def __init__(self, shipped: str, folder: Path) -> None:
        super().__init__(f"Fine-tunes the shipped {shipped} model on your labels")
        self.shipped, self.folder, self._record = shipped, folder, folder / "current.json"

    def config(self) -> dict[str, Any]:
        return dict(DEFAULTS)

    def stats(self) -> dict[str, Any]:
        """About the run that is serving."""
        return json.loads(self._record.read_bytes()) if self._record.exists() else {}

    def current_model(self) -> str | Path:
        return self.folder / run / "model.pt" if (run := self.stats().get("run")) else self.shipped

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any]:
        settings, cases = _settings(request), _labeled_cases(datastore)
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / "training.lock", timeout=0):
                # A run that was stopped leaves its copies of the scans.
                for leftover in self.folder.glob("scratch-*"):
                    shutil.rmtree(leftover)
                with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as scratch:
                    return self._train(cases, settings, Path(scratch))
        except Timeout:
            raise InputError(f"the {self.shipped} model is being trained already") from None

    def _train(self, cases: list[Case], settings: Mapping[str, Any], scratch: Path) -> dict[str, Any]:
        is_validated = settings["val_split"] > 0 and len({case.patient for case in cases}) > 1
        folds = max(round(1 / settings["val_split"]), 2) if is_validated else 2
        logger.info(write_dataset(cases, [], scratch / "data", folds))
        run = f"run-{datetime.now():%Y%m%d-%H%M%S}"
        overrides = {
            "config_file": str(bundle_root() / "configs" / "train.json"),
            "dataset_dir": str(scratch / "data"),
            "cache_dir": str(scratch / "cache"),
            "output_dir": str(self.folder / run),
            "init_weights": self.shipped,
            "fold": 0 if is_validated else -1,
            "epochs": settings["max_epochs"],
            "steps_per_epoch": settings["steps_per_epoch"],
            "learning_rate": settings["learning_rate"],
        }
        write_json(scratch / "arguments.json", overrides)
        command = [
            sys.executable,
            "-u",
            "-m",
            "monai.bundle",
            "run",
            "training",
            "--args_file",
            str(scratch / "arguments.json"),
        ]
        if subprocess.run(command, check=False).returncode:
            raise InputError("training failed, and the model that was serving stays; the log has the cause")
        load_model(self.folder / run / "model.pt").network()
        record = {"run": run, "labels": len(cases), "total_epochs": settings["max_epochs"]}
        write_json(self._record, record)
        return record


def _settings(request: Mapping[str, Any]) -> dict[str, Any]:
    settings = {}
    for name, default in DEFAULTS.items():
        try:
            settings[name] = value = type(default)(request.get(name, default))
        except (TypeError, ValueError):
            value = math.nan
        if not (0 <= value < 1 if name == "val_split" else 0 < value < math.inf):
            raise InputError(f"{name} cannot be {request[name]!r}")
    return settings


def _labeled_cases(datastore: Any) -> list[Case]:
    final = DefaultLabelTag.FINAL
    pairs = [
        Pair(
            name,
            Path(datastore.get_image_uri(name)),
            Path(datastore.get_label_uri(name, final)),
            datastore.get_image_info(name).get("PatientID"),
        )
        for name in datastore.get_labeled_images()
    ]
    if not pairs:
        raise InputError("there are no labels to train on yet; submit one first")

    def case(pair: Pair, patient: str) -> Case:
        mapping = saved_mapping(pair.label, datastore.get_label_info(pair.name, final))
        return Case(pair.name, patient, "training", lambda: load_pair(pair.image, pair.label, mapping))

    return [case(pair, patient) for pair, patient in zip(pairs, patients_of(pairs, None), strict=True)]

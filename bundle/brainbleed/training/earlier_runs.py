"""Lets a run go on that version 0.3 began."""

import hashlib
import json
from pathlib import Path
from typing import Any

from brainbleed.files import digest, read_json
from brainbleed.prepare.checksums import case_digest
from brainbleed.weights import SHIPPED_MODELS, load_tensors

NUMBERS = ("epochs", "steps_per_epoch", "batch_size", "crop_size", "settling_share", "learning_rate", "seed")
BEGUN_BY_0_3 = "version 0.3 began it, and the changelog says how to go on with such a run"
LOSS = "BloodSubtypeLoss(\n  (dice): DiceLoss()\n)"


def is_same_run_of_0_3(folder: Path, record: Any) -> bool:
    """Works out that version's fingerprint, which covers the model, the data and the main settings."""
    description = {
        key: value for key, value in read_json(folder / "model_last.json").items() if key != "format_version"
    }
    if any(description.get(section) != record.model[section] for section in ("architecture", "preprocessing")):
        return False
    grid = {key: description["preprocessing"][key] for key in ("pixel_mm", "slab_mm", "leveling_hu")}
    start = json.dumps([description["version"], grid]).encode()
    files = [
        hashlib.sha256(start + bytes.fromhex(case_digest(case))).hexdigest()[:24] + ".npy" for case in record.training
    ]
    settings = [*(record.settings[name] for name in NUMBERS), LOSS]
    spellings = [record.start.given, *SHIPPED_MODELS] if record.start else [None]
    stored = load_tensors(folder / "checkpoint.pt").get("fingerprint")
    return any(digest([description, settings, files, spelling]) == stored for spelling in spellings)


def upgraded(checkpoint: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """That version's checkpoint in today's form. ``current`` is the state of the run before its first step."""
    return {
        "network": checkpoint["network"],
        "optimizer": current["optimizer"] | {"state": checkpoint["optimizer"]["state"]},
        "lr_scheduler": current["lr_scheduler"] | {"last_epoch": checkpoint["iteration"]},
        "mistakes": checkpoint["miner"],
        "weights": {"best_score": checkpoint["best_score"]},
        "trainer": current["trainer"] | {"iteration": checkpoint["iteration"]},
    }

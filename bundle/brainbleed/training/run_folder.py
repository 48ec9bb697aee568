"""A training run's folder: its best and last weights, and the checkpoint that it resumes from."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from torch import nn

from brainbleed import bundle_root
from brainbleed.errors import InputError, naming
from brainbleed.files import atomic
from brainbleed.weights import load_model, load_tensors, save_model

logger = logging.getLogger(__name__)
BEST, LAST, CHECKPOINT = "model.pt", "model_last.pt", "checkpoint.pt"


def check_output_dir(output_dir: str | Path) -> None:
    if Path(output_dir).resolve() == (bundle_root() / "models").resolve():
        raise InputError(f"{output_dir}: training never writes over the shipped weights; choose another folder")


def is_finished(folder: Path) -> bool:
    return (folder / CHECKPOINT).exists() and bool(load_tensors(folder / CHECKPOINT).get("is_finished"))


class RunFolder:
    """A trainer's handler that resumes at the start and saves after each epoch. List it after the validation handler.

    Args:
        output_dir: the run's folder.
        network: the network being trained.
        description: what is written beside the weights; see :mod:`brainbleed.weights`.
        resumable: the other objects whose state a resumed run needs.
        evaluator: whose key metric decides on the best weights. The last epoch is always scored. With nothing to
            score, the last weights are the best.
        settings: what must be the same for a run to resume.
        cache_files: the training scans, whose names stand for their content; these must be the same too.
        init_weights: a shipped model's name or a weights file, to start from.
    """

    def __init__(
        self,
        output_dir: str | Path,
        network: nn.Module,
        description: Mapping[str, Any],
        resumable: Mapping[str, Any],
        evaluator: Any,
        settings: Any,
        cache_files: list[Path],
        init_weights: str | None = None,
    ) -> None:
        self.folder = Path(output_dir)
        self.network: nn.Module = getattr(network, "module", network)
        self.description, self.evaluator = description, evaluator
        self.resumable = {"network": self.network, **resumable}
        identity = [description, settings, [file.name for file in cache_files], init_weights]
        self.fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        self.best_score = -math.inf
        if init_weights:
            load_model(init_weights).load_into(self.network)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._resume)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)
        engine.add_event_handler(Events.COMPLETED, lambda: logger.info("The trained model is %s", self.folder / BEST))

    def _resume(self, engine: Engine) -> None:
        path = self.folder / CHECKPOINT
        if not (self.folder / BEST).exists():
            # Nothing here is worth keeping. The first checkpoint marks the folder as this run's.
            idist.barrier()
            if idist.get_rank() == 0:
                self._save_checkpoint(engine)
            return
        if not path.exists():
            raise InputError(f"{self.folder}: it holds a {BEST} already; choose another --output_dir")
        with naming(path):
            checkpoint = load_tensors(path)
            if checkpoint.get("fingerprint") != self.fingerprint:
                raise InputError("it is from a run with other data or settings; choose another --output_dir")
            if checkpoint["is_finished"]:
                raise InputError(f"this run is finished, and its model is {BEST}; choose another --output_dir")
        for name, target in self.resumable.items():
            target.load_state_dict(checkpoint[name])
        self.best_score = checkpoint["best_score"]
        engine.state.epoch, engine.state.iteration = checkpoint["epoch"], checkpoint["iteration"]
        logger.info("Resuming after epoch %d", checkpoint["epoch"])

    def _save(self, engine: Engine) -> None:
        if not math.isfinite(engine.state.metrics["train_loss"]):
            raise InputError(f"{self.folder}: the loss is no longer finite; train again with a lower --learning_rate")
        if idist.get_rank() > 0:
            return
        validation = self.evaluator.state
        is_last = engine.state.epoch == engine.state.max_epochs
        if is_last and validation.epoch_length and validation.key_metric_name not in validation.metrics:
            self.evaluator.run(engine.state.epoch)
        score = validation.metrics.pop(validation.key_metric_name, math.nan)
        is_best = score >= self.best_score or self.best_score == -math.inf
        self.best_score = max(self.best_score, score)
        for name in [LAST, BEST] if is_best else [LAST]:
            save_model(self.folder / name, self.network, self.description)
        # The checkpoint goes last: a run that is killed before it repeats the epoch and writes the weights again.
        self._save_checkpoint(engine)

    def _save_checkpoint(self, engine: Engine) -> None:
        checkpoint = {name: source.state_dict() for name, source in self.resumable.items()}
        checkpoint |= {"epoch": engine.state.epoch, "iteration": engine.state.iteration}
        checkpoint |= {"is_finished": engine.state.epoch == engine.state.max_epochs}
        checkpoint |= {"best_score": self.best_score, "fingerprint": self.fingerprint}
        with atomic(self.folder / CHECKPOINT) as staged:
            torch.save(checkpoint, staged)

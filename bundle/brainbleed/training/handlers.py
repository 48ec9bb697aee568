"""The trainer's handlers that validate, save the weights, and let a killed run go on."""

import logging
import math
import shutil
from collections.abc import Mapping
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from monai.handlers import CheckpointLoader, CheckpointSaver, ValidationHandler
from torch import nn

from brainbleed.errors import InputError, naming
from brainbleed.files import STAGING_PREFIX, atomic
from brainbleed.training.earlier_runs import upgraded
from brainbleed.training.record import BEST, CHECKPOINT, LAST, RunRecord, is_finished
from brainbleed.weights import Model, load_tensors, save_model

logger = logging.getLogger(__name__)


class Validation(ValidationHandler):
    """Validates every ``interval`` epochs and after the last, on the first rank, if there is anything to score.

    The key metric becomes the trainer's ``state.score``, which is NaN after any other epoch.
    """

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        validation, state = self.validator.state, engine.state  # type: ignore[union-attr]
        state.score = math.nan
        is_due = state.epoch % self.interval == 0 or state.epoch == state.max_epochs
        if is_due and validation.epoch_length and idist.get_rank() == 0:
            super().__call__(engine)
            state.score = validation.metrics[validation.key_metric_name]


class AverageWithStart:
    """Ends a run halfway back to its first weights, which keeps more of what they knew (Wortsman et al., 2022)."""

    def __init__(self, start: Model, network: nn.Module) -> None:
        self.start, self.network = start, network

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        if engine.state.iteration == engine.state.max_epochs * engine.state.epoch_length:
            for name, tensor in self.network.state_dict().items():
                if tensor.is_floating_point():
                    tensor.lerp_(self.start.state[name].to(tensor), 0.5)


class WeightsSaver:
    """Writes the last weights and the best so far, each with its description. Without a score, the last are best."""

    def __init__(self, record: RunRecord, network: nn.Module) -> None:
        self.record, self.network, self.best_score = record, network, -math.inf

    def __call__(self, engine: Any) -> None:
        folder, score = self.record.folder, getattr(engine.state, "score", math.nan)
        if not all(tensor.isfinite().all() for tensor in self.network.state_dict().values()):
            raise InputError(f"{folder}: the weights are no longer finite; train again with a lower --learning_rate")
        if idist.get_rank() == 0:
            save_model(folder / LAST, self.network, self.record.describe(is_selected=False))
            if score >= self.best_score or self.best_score == -math.inf:
                self.best_score = max(self.best_score, score)
                save_model(folder / BEST, self.network, self.record.describe(is_selected=not math.isnan(score)))

    def state_dict(self) -> dict[str, float]:
        return {"best_score": self.best_score}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        self.best_score = state["best_score"]


class Checkpoints:
    """Resumes from ``checkpoint.pt`` if it is of this run, and saves after each epoch. List it after validation.

    The checkpoint is written after the weights, so a run that is killed between the two repeats the epoch.

    Args:
        record: the run.
        state: the ``network``, and the other objects whose state a resumed run needs.
    """

    def __init__(self, record: RunRecord, state: Mapping[str, Any]) -> None:
        self.record, self.path = record, record.folder / CHECKPOINT
        self.state = {**state, "weights": WeightsSaver(record, state["network"])}

    def attach(self, engine: Engine) -> None:
        self.state["trainer"] = engine
        engine.add_event_handler(Events.STARTED, self._resume)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.state["weights"])
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)
        engine.add_event_handler(
            Events.COMPLETED, lambda: logger.info("The trained model is %s", self.path.with_name(BEST))
        )

    def _resume(self, engine: Engine) -> None:
        if engine.state.iteration:  # A federated client runs the same trainer again in each round.
            return
        self.record.check()
        if is_finished(self.record.folder):
            raise InputError(f"{self.path}: this run is finished, and its model is {BEST}; choose another --output_dir")
        idist.barrier()
        if idist.get_rank() == 0:
            self._upgrade()
            self.record.write()
        idist.barrier()
        if self.path.exists():
            CheckpointLoader(str(self.path), self.state, map_location="cpu")(engine)  # type: ignore[arg-type]
            logger.info("Resuming after epoch %d", engine.state.epoch)

    def _upgrade(self) -> None:
        with naming(self.path):
            stored = load_tensors(self.path) if self.path.exists() else {}
        if "fingerprint" in stored:
            self.record.write()
            with atomic(self.path) as staged:
                torch.save(upgraded(stored, {name: part.state_dict() for name, part in self.state.items()}), staged)

    def _save(self, engine: Engine) -> None:
        """MONAI's saver writes in place, so it gets a folder of its own, and the file is moved from there."""
        if idist.get_rank() == 0:
            staging = self.record.folder / f"{STAGING_PREFIX}checkpoint"
            CheckpointSaver(str(staging), self.state, save_final=True, final_filename=CHECKPOINT).completed(engine)
            (staging / CHECKPOINT).replace(self.path)
            shutil.rmtree(staging)

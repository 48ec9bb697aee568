"""Reports how training goes."""

import logging
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from ignite.metrics import Average
from monai.handlers import TensorBoardStatsHandler

logger = logging.getLogger(__name__)


class Progress:
    """A trainer's handler: a bar in a terminal, and for each epoch a log line and a TensorBoard point."""

    def __init__(self, log_dir: str | Path) -> None:
        self.log_dir = log_dir
        self._epoch_starts: list[float] = []

    def attach(self, engine: Engine) -> None:
        Average(lambda output: output["loss"].item()).attach(engine, "train_loss")
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._record_loss_parts)
        if idist.get_rank() == 0:
            TensorBoardStatsHandler(log_dir=str(self.log_dir), iteration_log=False).attach(engine)
            ProgressBar(disable=None).attach(engine)
            engine.add_event_handler(Events.EPOCH_STARTED, self._start)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._log)

    def _record_loss_parts(self, engine: Any) -> None:
        """A loss that is a sum may show its terms, as they were in the epoch's last step."""
        parts = getattr(engine.loss_function, "parts", {})
        engine.state.metrics.update({name: part.item() for name, part in parts.items()})

    def _start(self, engine: Engine) -> None:
        self._epoch_starts.append(time.monotonic())

    def _log(self, engine: Any) -> None:
        state = engine.state
        seconds_per_epoch = (time.monotonic() - self._epoch_starts[0]) / len(self._epoch_starts)
        left = timedelta(seconds=round(seconds_per_epoch * (state.max_epochs - state.epoch)))
        losses = ", ".join(f"{name} {value:.3g}" for name, value in state.metrics.items())
        logger.info("Epoch %d/%d, %s, %s left", state.epoch, state.max_epochs, losses, left)

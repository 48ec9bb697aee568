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

    def attach(self, engine: Engine) -> None:
        Average(lambda output: output["loss"].item()).attach(engine, "train_loss")
        if idist.get_rank() == 0:
            TensorBoardStatsHandler(log_dir=str(self.log_dir), iteration_log=False).attach(engine)
            ProgressBar(disable=None).attach(engine)
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._log)

    def _start(self, engine: Engine) -> None:
        self._start_time, self._start_epoch = time.monotonic(), engine.state.epoch

    def _log(self, engine: Any) -> None:
        state = engine.state
        seconds_per_epoch = (time.monotonic() - self._start_time) / (state.epoch - self._start_epoch)
        left = timedelta(seconds=round(seconds_per_epoch * (state.max_epochs - state.epoch)))
        logger.info("Epoch %d/%d, loss %.3f, %s left", state.epoch, state.max_epochs, state.metrics["train_loss"], left)

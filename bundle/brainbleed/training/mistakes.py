"""Remembers where the network has marked blood in a normal scan, so that training goes there again."""

from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch.nn import functional as F

from brainbleed.transforms.sample import PLACE


class Mistakes:
    """The places of recent false positives. A loader's workers see the updates."""

    def __init__(self, capacity: int = 256) -> None:
        self._places = torch.full((capacity, 4), -1).share_memory_()  # A scan of -1 marks a free row.

    def places(self) -> torch.Tensor:
        return self._places[self._places[:, 0] >= 0]

    def add(self, places: torch.Tensor) -> None:
        self._places.copy_(torch.cat([places, self._places])[: len(self._places)])

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {"mistakes": self._places}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self._places.copy_(state["mistakes"])


class MistakeMiner:
    """A trainer's handler that fills :class:`Mistakes`, from batches that say their ``place`` and ``is_normal``.

    Only normal scans count. In one with a bleed, faint blood is often left out of the label.
    """

    def __init__(self, mistakes: Mistakes, min_pixels: int = 6) -> None:
        self.mistakes, self.min_pixels = mistakes, min_pixels

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        batch, output = engine.state.batch, engine.state.output
        if PLACE in batch:
            near_blood = F.max_pool2d(F.max_pool2d(output["label"][:, 0], 4), 5, 1, 2) > 0
            marked = F.avg_pool2d((output["pred"][:, 0].detach() > 0).float(), 4, divisor_override=1)
            is_wrong = (marked * ~near_blood).sum((1, 2)).cpu() >= self.min_pixels
            self.mistakes.add(batch[PLACE][is_wrong & batch["is_normal"]])

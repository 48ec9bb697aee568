"""Runs a 2D network over a stack of slices."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch.nn import functional as F


class SliceStackInferer(Inferer):
    """Maps (batch, channels, slices, rows, columns) to logits of that layout, a few whole slices at a time.

    Args:
        mirror: average with the prediction for the left-right mirrored scan.
        batch_size: slices given to the network at once.
    """

    def __init__(self, mirror: bool = True, batch_size: int = 4) -> None:
        self.mirror, self.batch_size = mirror, batch_size

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        slices = inputs.as_subclass(torch.Tensor).movedim(2, 1).flatten(0, 1)
        rows, columns = slices.shape[-2:]
        multiple = getattr(network, "size_multiple", 1)
        logits = []
        for batch in slices.split(self.batch_size):
            batch = F.pad(batch, (0, -columns % multiple, 0, -rows % multiple), mode="replicate")
            batch = batch.contiguous(memory_format=torch.channels_last)
            output = network(batch, *args, **kwargs)
            if self.mirror:
                output = (output + network(batch.flip(-1), *args, **kwargs).flip(-1)) / 2
            logits.append(output[..., :rows, :columns])
        return torch.cat(logits).unflatten(0, (len(inputs), -1)).movedim(1, 2)

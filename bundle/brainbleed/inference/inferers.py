"""Runs a 2D network, in mixed precision where that is faster."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch.nn import functional as F

from brainbleed.hardware import mixed_precision
from brainbleed.labels import ALL_CHANNELS, LEFT_CHANNEL, REGION_CHANNELS, REGIONS

MIN_VENTRICLE_SAMPLES = 30  # About a square centimeter.


class MixedPrecisionInferer(Inferer):
    """Runs the network on a batch as it is, and returns float32. On a GPU, train with the trainer's ``amp`` too."""

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        with mixed_precision(inputs.device):
            return network(inputs.as_subclass(torch.Tensor), *args, **kwargs).float()


class SliceStackInferer(MixedPrecisionInferer):
    """Maps (batch, channels, slices, rows, columns) to logits of that layout, a few whole slices at a time.

    Args:
        mirror: average with the prediction for the left-right mirrored slice.
        batch_size: slices given to the network at once.
        mirror_above: a slice whose first logit stays under this is plainly empty, and is not mirrored unless it
            shows the lateral ventricles, between which the midline shift is measured.
    """

    def __init__(self, mirror: bool = True, batch_size: int = 4, mirror_above: float = -2.0) -> None:
        self.mirror, self.batch_size, self.mirror_above = mirror, batch_size, mirror_above

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        slices, run = inputs.as_subclass(torch.Tensor).movedim(2, 1).flatten(0, 1), super().__call__
        rows, columns = slices.shape[-2:]
        multiple = getattr(network, "size_multiple", 1)
        if rows % multiple or columns % multiple:
            slices = F.pad(slices, (0, -columns % multiple, 0, -rows % multiple), mode="replicate")

        def predict(batch: torch.Tensor) -> torch.Tensor:
            return run(batch.contiguous(memory_format=torch.channels_last), network, *args, **kwargs)

        logits = torch.cat([predict(batch) for batch in slices.split(self.batch_size)])
        is_wanted, has_anatomy = logits[:, 0].amax((1, 2)) > self.mirror_above, logits.shape[1] == ALL_CHANNELS
        if has_anatomy:
            regions = logits[:, REGION_CHANNELS, ::2, ::2].max(1).indices
            is_wanted |= (regions == REGIONS.index("lateral_ventricle")).sum((1, 2)) > MIN_VENTRICLE_SAMPLES
        if self.mirror and is_wanted.any():
            for chosen in torch.nonzero(is_wanted)[:, 0].split(self.batch_size):
                mirrored = predict(slices[chosen].flip(-1)).flip(-1)
                if has_anatomy:
                    mirrored[:, LEFT_CHANNEL] *= -1
                logits[chosen] = (logits[chosen] + mirrored) / 2
        return logits[..., :rows, :columns].unflatten(0, (len(inputs), -1)).movedim(1, 2)

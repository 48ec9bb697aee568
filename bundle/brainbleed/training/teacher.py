"""Keeps a network's knowledge of the anatomy while it learns from scans that have only a mask of the blood."""

from collections.abc import Mapping
from typing import Any

import torch

from brainbleed.inference.inferers import MixedPrecisionInferer
from brainbleed.labels import EDEMA_CHANNEL, LEFT_CHANNEL, REGION_CHANNELS
from brainbleed.training.batches import blood_and_subtype_batch
from brainbleed.weights import Model


class AnatomyTeacher:
    """A trainer's ``prepare_batch``, which adds to the target the anatomy that the run's first weights find."""

    def __init__(self, start: Model) -> None:
        self._network = start.network()

    def __call__(self, batch: Mapping[str, Any], device: torch.device, non_blocking: bool = False) -> tuple:
        image, target = blood_and_subtype_batch(batch, device, non_blocking)
        with torch.no_grad():
            logits = MixedPrecisionInferer()(image, self._network.to(device))
        region = logits[:, REGION_CHANNELS].max(1, keepdim=True).indices
        return image, torch.cat([target, region, logits[:, [LEFT_CHANNEL, EDEMA_CHANNEL]].sigmoid()], dim=1)

"""Which samples make an epoch, and how a batch reaches the network and the loss."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from torch.utils.data import DistributedSampler

from brainbleed.training.dataset import CropDataset
from brainbleed.training.simulated import SimulatedCrops
from brainbleed.transforms.sample import ANATOMY, LABEL, SUBTYPE


class EpochSampler(DistributedSampler):
    """Numbers the crops on through the epochs and across ranks, so none repeats and a resumed run draws the same.

    From any other data set than our two, it draws that many cases at random.
    """

    def __init__(self, dataset: Sized, crops_per_epoch: int, seed: int = 0) -> None:
        self.num_samples, self.seed, self.epoch = crops_per_epoch, seed, 1  # MONAI's trainers count epochs from 1.
        self.rank, self.num_replicas = idist.get_rank(), idist.get_world_size()
        self._cases = None if isinstance(dataset, CropDataset | SimulatedCrops) else len(dataset)

    def __iter__(self) -> Iterator[int]:
        per_epoch = self.num_samples * self.num_replicas
        if self._cases is None:
            yield from range((self.epoch - 1) * per_epoch + self.rank, self.epoch * per_epoch, self.num_replicas)
        else:
            rng = np.random.default_rng([self.seed, self.epoch, self.rank])
            yield from rng.integers(self._cases, size=self.num_samples).tolist()


def blood_and_subtype_batch(batch: Mapping[str, Any], device: torch.device, non_blocking: bool = False) -> tuple:
    """A trainer's ``prepare_batch``. The one target has ``label``, ``subtype`` and any ``anatomy``."""
    image, blood = (batch[key].as_subclass(torch.Tensor) for key in ("image", LABEL))
    subtype = batch[SUBTYPE].as_subclass(torch.Tensor) if SUBTYPE in batch else torch.zeros_like(blood)
    target = torch.cat([blood, subtype, *([batch[ANATOMY]] if ANATOMY in batch else [])], dim=1).float()
    return image.to(device, non_blocking=non_blocking), target.to(device, non_blocking=non_blocking)

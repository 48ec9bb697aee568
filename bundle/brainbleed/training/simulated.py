"""An endless data set of crops from simulated heads, with real crops among them if there are any."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import numpy as np
from torch.utils.data import Dataset

from brainbleed.imaging.intensity import COMPANDED_AIR, compand, shift, slab_offsets
from brainbleed.labels import REGIONS
from brainbleed.simulation.atlas import Atlas
from brainbleed.simulation.hosts import Host
from brainbleed.simulation.simulator import Simulator
from brainbleed.training.dataset import CropDataset
from brainbleed.transforms.sample import ANATOMY, LABEL, PLACE, SUBTYPE

UNKNOWN = -1
INFANT_CAVITY_ML, ADULT_CAVITY_ML = 600, 1400


class SimulatedCrops(Dataset):
    """Item N is crop number N, which its number and the seed fix.

    A simulation is costly, so each gives a few slabs, stays in memory for a while, and is cropped many times. A
    sample's ``anatomy`` has the region, the side and the edema of each pixel. In a real crop they are all -1.

    Args:
        atlases: the files to simulate from.
        simulator: draws the heads.
        transform: takes a crop's slabs to the network's input.
        sizes: as for :class:`CropDataset`.
        counts: as for :class:`CropDataset`.
        leveling_hu: that of the model's preprocessing.
        slabs: how many each simulation has.
        uses: how many crops are drawn for each new simulation.
        pool: how many simulations are kept to draw from.
        real: the crops of real scans, which must have the same sizes and counts.
        real_share: their share of the crops.
        hosts: real normal scans to paint lesions into.
        host_simulator: paints them.
        host_share: their share of the simulations.
        seed: of the random draws.
    """

    def __init__(
        self,
        atlases: Sequence[Path],
        simulator: Simulator,
        transform: Callable,
        sizes: Sequence[int],
        counts: Sequence[int],
        leveling_hu: float = 0,
        slabs: int = 6,
        uses: int = 56,
        pool: int = 128,
        real: CropDataset | None = None,
        real_share: float = 0.5,
        hosts: Sequence[Host] = (),
        host_simulator: Simulator | None = None,
        host_share: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.atlas_names, self._atlases = [path.name for path in atlases], [Atlas.load(path) for path in atlases]
        self.simulator, self.transform, self.leveling_hu = simulator, transform, leveling_hu
        self.sizes, self.counts = sizes, [count * idist.get_world_size() for count in counts]
        self.slabs, self.uses, self.pool, self.seed = slabs, uses, pool, seed
        self.real, self.real_share = real, real_share if real else 0
        self._hosts, self._host_simulator, self.host_share = hosts, host_simulator, host_share if hosts else 0
        self._simulation = lru_cache(2 * pool)(self._simulate)

    def __len__(self) -> int:
        return self.counts[1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, index, 1])
        size = self.sizes[index % len(self) >= self.counts[0]]
        if self.real and rng.random() < self.real_share:
            return self.real[index] | {ANATOMY: np.full((3, size, size), UNKNOWN, np.float32)}
        newest = int(index * (1 - self.real_share)) // (self.uses * idist.get_world_size())
        image, labels = self._simulation(newest + int(rng.integers(self.pool)))
        # The end slabs lack a neighbor. One with blood is twice as likely as one without.
        weights = 1.0 + labels[0, 1:-1].any((1, 2))
        slab = 1 + rng.choice(len(image) - 2, p=weights / weights.sum())
        margin = max(size - image.shape[1], 0)
        rows, columns = (
            slice(start, start + size) for start in rng.integers(image.shape[1] + margin - size + 1, size=2)
        )
        border = ((0, 0), (0, margin), (0, margin))
        slabs = np.pad(image[slab - 1 : slab + 2], border, constant_values=COMPANDED_AIR)[:, rows, columns]
        cut = np.pad(labels[:, slab], border)[:, rows, columns].astype(np.float32)
        if rng.random() < 0.5:
            slabs, cut = slabs[..., ::-1], cut[..., ::-1].copy()
            cut[3] = 1 - cut[3]  # The mirror image of the left is the right.
        sample = {"image": slabs.astype(np.float32), LABEL: cut[:1] / 255, SUBTYPE: cut[1:2], ANATOMY: cut[2:]}
        return self.transform(sample) | {PLACE: np.full(4, UNKNOWN), "is_normal": False}

    def _simulate(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The image as the model's preprocessing would leave it, and the labels (5, slabs, rows, columns)."""
        seed = [self.seed, number, idist.get_rank()]
        rng = np.random.default_rng([*seed, 2])
        if self._host_simulator and rng.random() < self.host_share:
            head = self._host_simulator(self._hosts[int(rng.integers(len(self._hosts)))], seed, self.slabs)
        else:
            head = self.simulator(self._atlases[number % len(self._atlases)], seed, self.slabs)
        image = compand(head.scan.hu.astype(np.float32))
        # A few slabs stand for the whole brain, so their blood must not count.
        brain = (head.region != REGIONS.index("outside")) & (head.blood == 0) & (image < 100)
        if brain.any():
            cavity_ml = INFANT_CAVITY_ML if head.is_infant else ADULT_CAVITY_ML
            image = shift(image, slab_offsets(image, brain, cavity_ml, self.leveling_hu))
        labels = [np.rint(255 * head.blood), head.subtype, head.region, head.is_left, head.edema]
        return image.astype(np.float16), np.stack(labels).astype(np.uint8)

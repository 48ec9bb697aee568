"""An endless data set of training crops, read from scans that are kept on disk."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import numpy as np
from monai.transforms import Compose, Randomizable
from torch.utils.data import Dataset

from brainbleed.training.cache import cache_cases
from brainbleed.training.mistakes import Mistakes
from brainbleed.training.places import Places
from brainbleed.transforms.sample import CROP_SIZE, DEPTH, LABEL, MIDLINE, PLACE, SKULL, SUBTYPE
from brainbleed.workflow import briefly

PLANES = ("image", DEPTH, LABEL, SKULL, MIDLINE, SUBTYPE)


class CropDataset(Dataset):
    """Item N is crop number N, which its number and the seed fix.

    Args:
        data: the cases, each with the path of an ``image`` and a ``label``.
        cached_transform: takes a case to the planes of :class:`TrainingPlanesd`, once.
        transform: takes those planes, with a ``place`` and a ``crop_size``, to a sample.
        cache_dir: a folder for the planes.
        sizes: the crops' side in pixels, and that of a run's last crops. A network that has seen only small ones
            marks the bright rim under the skull of whole slices.
        counts: how many crops each rank draws in a run before those last ones, and how many in all.
        validation_data: cases that are only checked, so that a bad one is found before the first step.
        blood_share: the share of crops centered near real blood.
        mistake_share: the share that repeats one of ``mistakes``.
        mistakes: recent false positives.
        seed: of the random draws.
    """

    @briefly
    def __init__(
        self,
        data: Sequence[Mapping[str, Any]],
        cached_transform: Callable,
        transform: Compose,
        cache_dir: str | Path,
        sizes: Sequence[int],
        counts: Sequence[int],
        validation_data: Sequence[Mapping[str, Any]] = (),
        blood_share: float = 0.4,
        mistake_share: float = 0.15,
        mistakes: Mistakes | None = None,
        seed: int = 0,
    ) -> None:
        self.data, self.cached_transform, self.transform = data, cached_transform, transform.flatten()
        self.sizes, self.counts, self.seed = sizes, [count * idist.get_world_size() for count in counts], seed
        self._random_transforms = [each for each in self.transform.transforms if isinstance(each, Randomizable)]
        files = cache_cases([*data, *validation_data], partial(_stacked, cached_transform), Path(cache_dir))
        self._layouts = [(file, *_layout(file)) for file in files[: len(data)]]
        self.places = Places(self.planes, len(data), blood_share, mistake_share, mistakes or Mistakes())

    def __len__(self) -> int:
        return self.counts[1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, index])
        size = self.sizes[index % len(self) >= self.counts[0]]
        planes, place = self.places.draw(rng, size)
        state = np.random.RandomState(rng.bit_generator)
        for transform in self._random_transforms:  # Much faster than seeding each anew, as Compose would.
            transform.set_random_state(state=state)
        sample = self.transform({**planes, PLACE: place, CROP_SIZE: size})
        return {**sample, PLACE: place, "is_normal": self.places.is_normal(place[0])}

    @property
    def files(self) -> list[Path]:
        return [file for file, _, _ in self._layouts]

    def planes(self, number: int) -> dict[str, np.ndarray]:
        """Mapped for one crop only, so that what was read does not stay in this process's memory."""
        file, offset, shape = self._layouts[number]
        return dict(zip(PLANES, np.asarray(np.memmap(file, np.float16, "r", offset, shape)), strict=True))


def _stacked(transform: Callable, case: Mapping[str, Any]) -> np.ndarray:
    planes = transform(case)
    return np.stack([planes[key] for key in PLANES]).astype(np.float16)


def _layout(file: Path) -> tuple[int, tuple[int, ...]]:
    array = np.load(file, mmap_mode="r")
    return array.offset, array.shape

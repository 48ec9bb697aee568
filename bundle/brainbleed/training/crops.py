"""Draws training crops: around blood, around the model's own mistakes, and anywhere in the head."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Compose, Randomizable
from torch.nn import functional as F
from torch.utils.data import Dataset, DistributedSampler

from brainbleed.imaging.intensity import COMPANDED_AIR
from brainbleed.training.cache import BLOOD, DEPTH, IMAGE, MIDLINE, SUBTYPE, cache_cases, training_planes
from brainbleed.transforms import ToModelGridd

MIDLINE_ERROR_MM = 1.5


class CropDataset(Dataset):
    """Randomly rotated, scaled and mirrored crops of three neighboring slabs. Index and seed fix each crop.

    A sample has ``image`` and ``depth`` (3, rows, columns), ``label`` (2, rows, columns) with the middle slab's share
    of blood and its subtype, that slab's ``skull`` and ``midline`` distances (rows, columns), and ``place`` (scan,
    slab, row, column). It then goes through ``transform``.

    Args:
        data: the cases, each with the path of an ``image`` and a ``label``.
        validation_data: cases that are only checked, so that a bad one is found before the first step.
        to_model_grid: the preprocessing, whose results are kept in ``cache_dir``.
        cache_dir: a folder for the preprocessed scans.
        transform: applied to each crop.
        size: a crop's side in pixels.
        blood_share: the share of crops centered near real blood.
        mistake_share: the share that repeats a recent false positive.
        rotation_degrees: the greatest rotation.
        scale: the range of the zoom.
        seed: of the random draws.
        lost_skull_share: the share of crops whose ``skull`` is blank, as it is where the cavity is not found.
        settling_size: the side of the last crops. A network that has seen only small ones marks the bright rim under
            the skull of whole slices.
        settling_start: how many crops each rank draws before those.
    """

    def __init__(
        self,
        data: Sequence[Mapping[str, Any]],
        to_model_grid: ToModelGridd,
        cache_dir: str | Path,
        transform: Compose,
        validation_data: Sequence[Mapping[str, Any]] = (),
        size: int = 96,
        blood_share: float = 0.4,
        mistake_share: float = 0.15,
        rotation_degrees: float = 30.0,
        scale: Sequence[float] = (0.8, 1.25),
        seed: int = 0,
        lost_skull_share: float = 0.0,
        settling_size: int | None = None,
        settling_start: int = 0,
    ) -> None:
        self._random_transforms = [each for each in transform.flatten().transforms if isinstance(each, Randomizable)]
        self.lost_skull_share = lost_skull_share
        self.settling_size, self._first_settling_index = settling_size or size, settling_start * idist.get_world_size()
        self.data, self.transform, self.size, self.seed = data, transform, size, seed
        self.blood_share, self.mistake_share = blood_share, mistake_share
        self.rotation_degrees, self.scale = rotation_degrees, scale
        convert = partial(training_planes, to_model_grid)
        self.files = cache_cases([*data, *validation_data], convert, vars(to_model_grid), Path(cache_dir))[: len(data)]
        slabs: list[tuple[int, int]] = []
        blood_weights: list[float] = []
        head_weights: list[float] = []
        self.is_normal: list[bool] = []
        self._layouts: list[tuple[int, tuple[int, ...]]] = []
        for number, file in enumerate(self.files):
            scan = np.load(file, mmap_mode="r")
            self._layouts.append((scan.offset, scan.shape))
            has_blood = (scan[:, BLOOD] > 0.25).any((1, 2))
            slabs += [(number, slab) for slab in range(len(scan))]
            # A patient with many bloody slabs counts by the root of their number.
            blood_weights.extend(has_blood / np.sqrt(max(has_blood.sum(), 1)))
            self.is_normal.append(not has_blood.any())
            head_weights.extend(np.where((scan[:, DEPTH] > 0).any((1, 2)), 1, 0.4) * (0.3 if has_blood.any() else 1))
        if not any(blood_weights):
            self.blood_share = 0
        self._slabs = slabs
        self._blood_weights = np.cumsum(blood_weights)
        self._head_weights = np.cumsum(head_weights)
        # Places of recent false positives; a scan of -1 marks a free row. Loader workers see updates.
        self.mistakes = torch.full((256, 4), -1).share_memory_()

    def __len__(self) -> int:
        return len(self._slabs)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, index])
        size = self.size if index < self._first_settling_index else self.settling_size
        scan, place = self._draw_place(rng, size)
        sample = {**self._cut(scan, place, rng, size), "place": torch.tensor(place)}
        for transform in self._random_transforms:  # Much faster than seeding each anew, as Compose would.
            transform.set_random_state(state=np.random.RandomState(rng.bit_generator))
        sample = self.transform(sample)
        return {key: sample[key] for key in ("image", "label", "place")}

    def _open(self, number: int) -> np.ndarray:
        """Mapped for one crop only, so that what was read does not stay in this process's memory."""
        offset, shape = self._layouts[number]
        return np.asarray(np.memmap(self.files[number], np.float16, "r", offset, shape))

    def _draw_place(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, list[int]]:
        draw = rng.random()
        remembered = self.mistakes[self.mistakes[:, 0] >= 0]
        if draw > 1 - self.mistake_share and len(remembered):
            place = remembered[rng.integers(len(remembered))].tolist()
            return self._open(place[0]), place
        on_blood = draw < self.blood_share
        weights = self._blood_weights if on_blood else self._head_weights
        number, slab = self._slabs[np.searchsorted(weights, rng.random() * weights[-1], side="right")]
        planes = (scan := self._open(number))[slab]
        allowed = _above(planes[BLOOD], 0.25) if on_blood else _above(planes[DEPTH], 0)
        if not on_blood and (rng.random() < 0.25 or not allowed.any()):
            allowed = _above(planes[IMAGE], 0)
        candidates = np.flatnonzero(allowed) if allowed.any() else np.arange(allowed.size)
        center = np.array(np.unravel_index(rng.choice(candidates), allowed.shape))
        center += rng.integers(-size // 3, size // 3 + 1, 2) * on_blood
        return scan, [number, slab, *center.tolist()]

    def _cut(self, scan: np.ndarray, place: list[int], rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
        _, slab, row, column = place
        slabs = np.clip([slab - 1, slab, slab + 1], 0, len(scan) - 1)
        angle = np.radians(rng.uniform(-1, 1) * self.rotation_degrees)
        zoom = np.exp(rng.uniform(*np.log(self.scale)))
        sides = zoom * size * np.exp(rng.uniform(-0.06, 0.06, 2)) * [rng.choice([-1, 1]), 1]
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        center = np.array([column, row]) + rng.uniform(-6, 6, 2)
        # Only the box around the crop is read and converted.
        reach = np.abs(rotation * sides).sum(1) / 2 + 3
        first = np.clip(center - reach, 0, np.array(scan.shape[:1:-1]) - 1).astype(int)
        last = np.maximum(center + reach, first + 1).astype(int)
        scan = scan[..., first[1] : last[1], first[0] : last[0]]
        extent = np.array(scan.shape[:1:-1])
        theta = np.column_stack([rotation * sides, 2 * (center - first) - extent]) / extent[:, None]
        theta = torch.from_numpy(theta).float()
        steps = (2 * torch.arange(size) + 1) / size - 1
        grid = theta[:, 2] + steps[:, None, None] * theta[:, 1] + steps[:, None] * theta[:, 0]

        def sample(channels: np.ndarray, mode: str, outside: float = 0, padding: str = "zeros") -> np.ndarray:
            planes = torch.from_numpy(np.array(channels)).float()[None].sub_(outside)
            return F.grid_sample(planes, grid[None], mode, padding, align_corners=False)[0].numpy() + outside

        blood, skull = sample(scan[slab, BLOOD:MIDLINE], "bilinear")
        return {
            "image": sample(scan[slabs, IMAGE], "bicubic", COMPANDED_AIR),
            "depth": sample(scan[slabs, DEPTH], "bilinear") / float(zoom),
            "skull": skull / float(zoom) * (rng.random() >= self.lost_skull_share),
            "midline": sample(scan[slab, MIDLINE:SUBTYPE], "bilinear", padding="border")[0] / float(zoom)
            + rng.normal(0, MIDLINE_ERROR_MM),
            "label": np.stack([blood, sample(scan[slab, SUBTYPE:], "nearest")[0]]),
        }


def _above(plane: np.ndarray, level: float) -> np.ndarray:
    """Positive float16 numbers are ordered as their bits are, which are much faster to compare."""
    return plane.view(np.int16) > np.float16(level).view(np.int16)


class EpochSampler(DistributedSampler):
    """Numbers the crops on through the epochs and across ranks, so none repeats and a resumed run draws the same."""

    def __init__(self, crops_per_epoch: int) -> None:
        self.num_samples, self.epoch = crops_per_epoch, 1  # MONAI's trainers count epochs from 1.
        self.rank, self.num_replicas = idist.get_rank(), idist.get_world_size()

    def __iter__(self) -> Iterator[int]:
        per_epoch = self.num_samples * self.num_replicas
        yield from range((self.epoch - 1) * per_epoch + self.rank, self.epoch * per_epoch, self.num_replicas)


class MistakeMiner:
    """A trainer's handler that tells the data set where the network has just marked blood that is not there.

    Only normal scans count. In one with a bleed, faint blood is often left out of the label.
    """

    def __init__(self, dataset: CropDataset, min_pixels: int = 6) -> None:
        self.mistakes, self.min_pixels = dataset.mistakes, min_pixels
        self.is_normal = torch.tensor(dataset.is_normal)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        output = engine.state.output
        near_blood = F.max_pool2d(F.max_pool2d(output["label"][:, 0], 4), 5, 1, 2) > 0
        marked = F.avg_pool2d((output["pred"][:, 0].detach() > 0).float(), 4, divisor_override=1)
        is_wrong = (marked * ~near_blood).sum((1, 2)).cpu() >= self.min_pixels
        places = engine.state.batch["place"]
        places = places[is_wrong & self.is_normal[places[:, 0]]]
        self.mistakes.copy_(torch.cat([places, self.mistakes])[: len(self.mistakes)])

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {"mistakes": self.mistakes}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self.mistakes.copy_(state["mistakes"])

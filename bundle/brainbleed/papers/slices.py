"""The slices with blood of a prepared data set, as gray pictures, and their split."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import ResizeWithPadOrCrop

from brainbleed.errors import InputError
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.labels import LABEL_VALUES
from brainbleed.prepare.pairs import load_pair
from brainbleed.readers.volume_file import volume_stem
from brainbleed.training.cache import cache_cases
from brainbleed.workflow import briefly

SLAB_MM = 5.0


@briefly
def load_slices(
    cases: Sequence[Mapping[str, Any]],
    cache_dir: str | Path,
    size: int,
    field_of_view_mm: float,
    window: Sequence[float],
    subtypes: Sequence[str] | None = None,
) -> list[dict[str, Any]]:
    """A sample for each slice with blood, or only for those whose blood is of one of ``subtypes``.

    It has ``image`` (1, size, size) with ``window`` scaled to 0 to 1; ``label``, the share of blood in each pixel, and
    that again as ``truth``, to be left at this size; the label value ``class``, and a ``subtype`` plane filled with it;
    and the ``case``, its ``files``, ``patient``, ``fold`` and ``slice``, which is counted from 1 at the bottom.
    """
    convert = partial(_slices_with_blood, size=size, pixel_mm=field_of_view_mm / size, window=window)
    files = cache_cases(cases, convert, Path(cache_dir))
    wanted = [LABEL_VALUES[name] for name in subtypes or LABEL_VALUES]
    samples = []
    for case, file in zip(cases, files, strict=True):
        origin = {
            "case": volume_stem(Path(case["image"])),
            "patient": case["patient"],
            "fold": case.get("fold"),
            "files": case,
        }
        for number, subtype, planes in np.load(file):
            if subtype in wanted:
                image, blood = torch.tensor(planes).float()[:, None]
                sample = {"image": image, "label": blood, "truth": blood, "class": int(subtype), "slice": int(number)}
                samples.append(origin | sample | {"subtype": torch.full_like(blood, subtype)})
    return samples


@briefly
def split_slices(
    slices: Sequence[Mapping[str, Any]], split_by: str, test_share: float, fold: int, seed: int
) -> dict[str, list[Mapping[str, Any]]]:
    """The ``training`` and the ``test`` slices.

    ``split_by`` is ``slice`` to draw ``test_share`` of them at random, ``class`` to draw that share of each subtype,
    or ``patient`` to test on the patients of ``fold``.
    """
    if split_by not in ("slice", "class", "patient"):
        raise InputError(f"--split_by must be slice, class or patient, not {split_by!r}")
    if split_by == "patient":
        is_test = np.array([sample["fold"] == fold for sample in slices])
    else:
        rng, is_test = np.random.default_rng(seed), np.zeros(len(slices), bool)
        groups = np.array([sample["class"] if split_by == "class" else 0 for sample in slices])
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            is_test[rng.choice(members, round(test_share * len(members)), replace=False)] = True
    if is_test.all() or not is_test.any():
        raise InputError(f"{len(slices)} slices have blood of the kinds wanted, and {is_test.sum()} are left to test")
    return {
        name: [slices[index] for index in np.flatnonzero(chosen).tolist()]
        for name, chosen in (("training", ~is_test), ("test", is_test))
    }


def _slices_with_blood(case: Mapping[str, Any], size: int, pixel_mm: float, window: Sequence[float]) -> np.ndarray:
    scan, label = load_pair(case["image"], case["label"])
    records = []
    if label.any():
        grid, (low, high), fit = ModelGrid(scan.grid, pixel_mm, SLAB_MM), window, ResizeWithPadOrCrop((size, size))
        gray = (grid.from_scan(scan.hu.clip(low, high), low) - low) / (high - low)
        blood, labels = grid.from_scan(label > 0), grid.labels_from_scan(label)
        for slab in np.flatnonzero(labels.any((1, 2))):
            subtype = np.bincount(labels[slab].ravel())[1:].argmax() + 1
            records.append((slab + 1, subtype, np.asarray(fit(torch.tensor(np.stack([gray[slab], blood[slab]]))))))
    return np.array(records, [("number", int), ("subtype", int), ("planes", np.float16, (2, size, size))])

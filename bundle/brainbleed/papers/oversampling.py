"""SMOTE (Chawla et al., 2002) for images with their masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.utils import ensure_tuple


def smote(
    data: Sequence[Mapping[str, Any]],
    keys: KeysCollection = ("image", "label"),
    class_key: str = "subtype",
    neighbors: int = 5,
    seed: int = 0,
) -> list[Mapping[str, Any]]:
    """The samples, and new ones that bring each class up to the largest. Give it the training part only.

    A new sample lies at a random point between one of its class and one of that one's nearest ``neighbors``, by the
    Euclidean distance of the first key. All ``keys`` are blended in the same proportion, so masks become soft.
    """
    keys, rng = ensure_tuple(keys), np.random.default_rng(seed)
    classes: dict[Any, list[Mapping[str, Any]]] = {}
    for sample in data:
        classes.setdefault(sample[class_key], []).append(sample)
    balanced = list(data)
    for members in classes.values():
        if not (missing := max(map(len, classes.values())) - len(members)):
            continue
        points = torch.stack([torch.as_tensor(sample[keys[0]]).flatten() for sample in members]).float()
        distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
        nearest = distances.argsort()[:, : max(min(neighbors, len(members) - 1), 1)].tolist()
        for index in rng.integers(len(members), size=missing):
            first, second, share = members[index], members[rng.choice(nearest[index])], rng.random()
            balanced.append({**first, **{key: (1 - share) * first[key] + share * second[key] for key in keys}})
    return balanced

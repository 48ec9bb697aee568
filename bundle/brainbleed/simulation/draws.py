"""Random numbers, drawn as ``configs/simulation.yaml`` says."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np


class Draws:
    """One section of the numbers. A number is itself, ``[a, b]`` is uniform, and ``log`` and ``normal`` are those."""

    def __init__(self, numbers: Mapping[str, Any], rng: np.random.Generator) -> None:
        self.numbers, self.rng = numbers, rng

    def __getitem__(self, section: str) -> Draws:
        return Draws(self.numbers[section], self.rng)

    def __call__(self, name: str) -> float:
        given = self.numbers[name]
        if not isinstance(given, Mapping):
            return float(self.rng.uniform(*given) if isinstance(given, list) else given)
        if "log" in given:
            return float(np.exp(self.rng.uniform(*np.log(given["log"]))))
        return float(self.rng.normal(*given["normal"]))

    def chance(self, name: str = "chance") -> bool:
        return bool(self.rng.random() < self.numbers[name])

    def choice(self, name: str) -> Any:
        """One key of a mapping to weights."""
        options, weights = zip(*self.numbers[name].items(), strict=True)
        return options[self.rng.choice(len(options), p=np.divide(weights, sum(weights)))]

    def sign(self) -> int:
        return 1 if self.rng.random() < 0.5 else -1

"""Shares a cohort's work among the processes that ``torchrun`` starts."""

import json
import os
from datetime import timedelta
from itertools import count
from typing import Any

import torch.distributed as dist

# The first rank may wait this long for the others' last scans. torchrun ends it at once if one of them dies.
TIMEOUT = timedelta(days=1)
_runs = count()


class Ranks:
    """The processes of one run, which meet in ``torchrun``'s key-value store. Without ``torchrun`` there is one."""

    def __init__(self) -> None:
        self._store: Any = _LocalCounts()
        self.rank, self.size = 0, 1
        if "TORCHELASTIC_RUN_ID" in os.environ:
            store, self.rank, self.size = next(dist.rendezvous("env://", timeout=TIMEOUT))
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
            self._store = dist.PrefixStore(f"brainbleed/{attempt}/{next(_runs)}", store)

    def claim(self, name: str) -> bool:
        """True for the first to ask for ``name``, and never again."""
        return self._store.add(f"claim/{name!a}", 1) == 1

    def gather(self, items: list[Any]) -> list[Any]:
        """All ranks' items on the first rank, and nothing on the others."""
        if self.rank > 0:
            for number, item in enumerate(items):
                self._store.set(f"item/{self.rank}/{number}", json.dumps(item))
            self._store.set(f"items/{self.rank}", str(len(items)))
            return []
        return items + [
            json.loads(self._store.get(f"item/{rank}/{number}"))
            for rank in range(1, self.size)
            for number in range(int(self._store.get(f"items/{rank}")))
        ]


class _LocalCounts(dict[str, int]):
    def add(self, key: str, amount: int) -> int:
        self[key] = self.get(key, 0) + amount
        return self[key]

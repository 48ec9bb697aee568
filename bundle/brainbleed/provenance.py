"""Which scans a model has seen, and how it came to be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Provenance:
    """The ``provenance`` of a weights file's JSON. Scans are given by their checksums, which name no patient.

    Args:
        trained_on: the scans that it, or any model before it, learned from.
        selected_on: the scans that chose among its weights or those of a model before it.
        is_complete: false if it, or a model before it, is from before there was such a record.
        started_from: the name, version and checksum of its first weights.
        settings: of its own training run.
    """

    trained_on: frozenset[str] = frozenset()
    selected_on: frozenset[str] = frozenset()
    is_complete: bool = False
    started_from: Mapping[str, str] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Provenance:
        scans = (frozenset(stored.get(key, ())) for key in ("trained_on", "selected_on"))
        return cls(*scans, stored.get("is_complete", False), stored.get("started_from"), stored.get("settings", {}))  # type: ignore[arg-type,call-arg]

    @classmethod
    def after(
        cls,
        before: Provenance | None,
        trained_on: Iterable[str],
        selected_on: Iterable[str],
        started_from: Mapping[str, str] | None,
        settings: Mapping[str, Any],
    ) -> Provenance:
        """That of a run whose first weights have the provenance ``before``."""
        before = before or cls(is_complete=True)
        scans = before.trained_on.union(trained_on), before.selected_on.union(selected_on)
        return cls(*scans, before.is_complete, started_from, settings)

    @property
    def seen(self) -> frozenset[str]:
        return self.trained_on | self.selected_on

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"trained_on": sorted(self.trained_on), "selected_on": sorted(self.selected_on)}

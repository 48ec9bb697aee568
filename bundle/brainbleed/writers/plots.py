"""Saves plots, if matplotlib is installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def can_draw(path: Path) -> bool:
    """Says how to get the plot at ``path`` if it cannot be drawn."""
    if not (is_installed := bool(find_spec("matplotlib"))):
        print(f"For {path.name} too, run `scripts/setup figures` and then this command again.")
    return is_installed


@contextmanager
def drawing(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    """Yields a matplotlib figure, and saves it."""
    from matplotlib.figure import Figure

    yield (figure := Figure(inches, layout="constrained"))
    figure.savefig(path, dpi=90)

"""What the scripts share: starting the bundle's workflows, and showing what they give."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from brainbleed import bundle_root


def bundle_arguments(configs: Sequence[str], *options: object, **overrides: object) -> list[str]:
    """Python's arguments to run some of the bundle's configs, merged. ``options`` win over ``overrides``."""
    files = [str(bundle_root() / "configs" / name) for name in configs]
    named = [text for name, value in overrides.items() for text in (f"--{name}", value)]
    return ["-m", "monai.bundle", "run", "--config_file", *map(str, [files, *named, *options])]


def run_bundle(configs: Sequence[str], *options: object, **overrides: object) -> None:
    if status := subprocess.call([sys.executable, *bundle_arguments(configs, *options, **overrides)]):
        sys.exit(status)


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [lines[0], ["---"] * len(lines[0]), *lines[1:]])


@contextmanager
def drawing(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    """Yields a matplotlib figure, and saves it."""
    if not find_spec("matplotlib"):
        print(f"For {path.name} too, run `scripts/setup figures` and then this command again.")
        sys.exit()
    from matplotlib.figure import Figure

    yield (figure := Figure(inches, layout="constrained"))
    figure.savefig(path, dpi=90)

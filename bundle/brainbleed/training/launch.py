"""Runs the bundle's configs from Python, for the scripts that train many times."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from brainbleed import bundle_root
from brainbleed.errors import InputError, unwrapped
from brainbleed.training.record import RunRecord, is_finished
from brainbleed.workflow import check_settings, parse_options


class Run:
    """Some configs, merged, with ``overrides``. A config is a file's path, or a name in ``configs/``."""

    def __init__(self, configs: Sequence[str | Path], **overrides: Any) -> None:
        folder = bundle_root() / "configs"
        files = [str(folder / name if (folder / name).is_file() else name) for name in configs]
        if missing := [file for file in files if not Path(file).is_file()]:
            raise InputError(f"{missing[0]}: no such config")
        overrides = {name: str(value) if isinstance(value, Path) else value for name, value in overrides.items()}
        check_settings(files, overrides)
        self._workflow = ConfigWorkflow(files, **overrides)
        self._workflow.initialize()

    def __getitem__(self, name: str) -> Any:
        with unwrapped():
            return self._workflow.parser.get_parsed_content(name)

    @property
    def record(self) -> RunRecord:
        return self["train#record"]

    def run(self) -> None:
        with unwrapped():
            self._workflow.run()

    def finish_training(self) -> None:
        """Trains or resumes, unless this very run is finished. Another run's folder is refused."""
        self.record.check()
        if not is_finished(self.record.folder):
            self.run()


def script_parser(description: str | None, **leading: Any) -> argparse.ArgumentParser:
    """For a script that takes any ``leading`` choices, then a data set and an output folder."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    for name, choices in leading.items():
        parser.add_argument(name, choices=choices)
    for name in ("dataset_dir", "output_dir"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    return parser


def parse_script_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The script's own arguments, and the others as training settings."""
    arguments, others = parser.parse_known_args()
    return arguments, parse_options(others)


def run_script(main: Callable[[], None]) -> None:
    try:
        main()
    except InputError as error:
        sys.exit(f"brainbleed: {error}")

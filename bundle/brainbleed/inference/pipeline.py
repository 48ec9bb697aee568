"""The stages that ``configs/pipeline.json`` declares, built for one model. Every workflow takes them from here."""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from monai.bundle import ConfigParser

from brainbleed import bundle_root
from brainbleed.errors import InputError, unwrapped
from brainbleed.workflow import briefly


class Pipeline:
    """``pipeline["preprocessing"]`` is that id of the declaration, and so on.

    Args:
        description: a model's ``architecture``, ``preprocessing`` and ``thresholds``.
        root: the bundle's folder.
    """

    @briefly
    def __init__(self, description: Mapping[str, Any], root: str | Path | None = None) -> None:
        path = Path(root or bundle_root()) / "configs" / "pipeline.json"
        if not path.is_file():
            raise InputError(f"{path}: no such file; --bundle_root is the folder that holds configs/ and models/")
        self._parser = ConfigParser()
        self._parser.read_config(path)
        # As an object, so that no text in a weights file's JSON can be taken for a reference or an expression.
        self._parser["model"] = SimpleNamespace(**description)

    @briefly
    def __getitem__(self, stage: str) -> Any:
        with unwrapped():
            return self._parser.get_parsed_content(stage)

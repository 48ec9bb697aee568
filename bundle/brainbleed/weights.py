"""Weights files, and the description that is stored beside each."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from brainbleed import bundle_root
from brainbleed.errors import InputError, first_line, naming
from brainbleed.files import atomic, file_digest, write_json
from brainbleed.networks import build_network
from brainbleed.provenance import Provenance
from brainbleed.workflow import briefly, did_you_mean

FORMAT_VERSION = 3
DESCRIPTION_FIELDS = {
    "name": (),
    "version": (),
    "architecture": ("class",),
    "preprocessing": ("pixel_mm", "slab_mm", "windows"),
    "thresholds": ("outline", "confidence", "core_ml", "part_ml"),
}
# A description may leave these out, as all of format 1 do.
OPTIONAL_FIELDS: dict[str, dict[str, Any]] = {
    "preprocessing": {"leveling_hu": 0, "landmarks": [], "value_range": [-1, 1], "clahe": None},
    "thresholds": {"crescent_mm": None, "slope": None},
}
# The default model is a CSR-SAM.
SHIPPED_MODELS = {
    "default": "model.pt",
    "csr-sam": "model.pt",
    "compact": "compact.pt",
    "scg-gcn": "scg_gcn.pt",
    "simulated": "simulated.pt",
}
FOR_PATIENTS = [name for name in SHIPPED_MODELS if name != "simulated"]


@dataclass(frozen=True)
class Model:
    """A weights file with all that is needed to run it. ``given`` is the name or path that it was opened by."""

    path: Path
    description: dict[str, Any]
    state: dict[str, torch.Tensor]
    sha256: str
    given: str

    @property
    def provenance(self) -> Provenance:
        return Provenance.from_json(self.description.get("provenance", {}))

    @property
    def knows_anatomy(self) -> bool:
        return self.description["knows_anatomy"]

    @property
    def limits(self) -> dict[str, Any]:
        """Its known ``errors`` in words, and its ``repeatability``. Training writes neither."""
        return self.description.get("limits", {})

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.description["name"], "version": self.description["version"], "sha256": self.sha256}

    @briefly
    def load_into(self, network: nn.Module) -> nn.Module:
        """Loads the weights strictly: every tensor must be there, with the right shape."""
        wanted = {name: tensor.shape for name, tensor in network.state_dict().items()}
        given = {name: tensor.shape for name, tensor in self.state.items()}
        if wrong := [name for name in wanted | given if wanted.get(name) != given.get(name)]:
            raise InputError(
                f"{self.path}: the weights do not fit the network: {len(wrong)} tensors are missing, extra or of "
                f"another shape, such as {wrong[0]}"
            )
        network.load_state_dict(self.state, strict=True)
        return network

    def network(self) -> nn.Module:
        """The trained network, in eval mode."""
        with naming(self.path.with_suffix(".json")):
            network = build_network(self.description["architecture"])
        return self.load_into(network).eval()


@briefly
def load_model(name_or_file: str | Path = "default", root: str | Path | None = None) -> Model:
    """Opens a model of the bundle at ``root`` by name, or a ``.pt`` file that has its ``.json`` beside it."""
    is_shipped = name_or_file in SHIPPED_MODELS
    path = (
        Path(root or bundle_root()) / "models" / SHIPPED_MODELS[str(name_or_file)] if is_shipped else Path(name_or_file)
    )
    with naming(path):
        if path.is_dir():
            raise InputError(f"this is a folder; give the weights file in it, such as {path / 'model.pt'}")
        if not path.is_file():
            raise InputError(f"no such weights file; give a .pt file or one of {', '.join(SHIPPED_MODELS)}")
        state = load_tensors(path)
        if not isinstance(state, Mapping) or not all(isinstance(value, torch.Tensor) for value in state.values()):
            raise InputError("it is not a flat state dict; give the model.pt that training wrote")
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise InputError("some of its weights are not finite numbers")
        description = _read_description(path.with_suffix(".json"))
    if description["architecture"]["class"] == "brainbleed.networks.CSRSAMUNet":
        # Up to version 0.3 it could have a class head, which nothing trained or ran.
        description["architecture"].pop("num_classes", None)
        state = {name: tensor for name, tensor in state.items() if not name.startswith("classifier.")}
    return Model(path, description, dict(state), file_digest(path), str(name_or_file))


def load_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch raises many kinds, with advice to load unsafely that we do not pass on.
        raise InputError("it is truncated, or not a PyTorch file of tensors such as the model.pt of training") from None


def save_model(path: Path, network: nn.Module, description: Mapping[str, Any]) -> None:
    write_json(path.with_suffix(".json"), {"format_version": FORMAT_VERSION, **description})
    with atomic(path) as staged:
        torch.save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, staged)


@briefly
def revised(description: Mapping[str, Any], **changes: Mapping[str, Any]) -> dict[str, Any]:
    """A description with changes to its sections. One that has all of a section's required fields replaces it."""
    result = dict(description)
    for section, changed in changes.items():
        required = DESCRIPTION_FIELDS[section]
        known = {*required, *OPTIONAL_FIELDS.get(section, changed)}
        if unknown := sorted(set(changed) - known):
            prefix = f"{'model_input' if section == 'preprocessing' else section}#"
            raise InputError(f"--{prefix}{unknown[0]} is not a setting{did_you_mean(unknown[0], known, prefix)}")
        result[section] = dict(changed) if set(required) <= set(changed) else {**result[section], **changed}
    return with_optional_fields(result)


def with_optional_fields(description: dict[str, Any]) -> dict[str, Any]:
    return (
        {"knows_anatomy": False}
        | description
        | {section: fields | description[section] for section, fields in OPTIONAL_FIELDS.items()}
    )


def _read_description(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path.name} is missing beside it; training writes the two files, and they belong together")
    try:
        description = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path.name} is not valid JSON ({first_line(error)})") from None
    version = description.get("format_version") if isinstance(description, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path.name} has format version {version}, and this brainbleed reads up to {FORMAT_VERSION}")
    for section, fields in DESCRIPTION_FIELDS.items():
        content = description.get(section)
        if content is None or (fields and not (isinstance(content, dict) and set(fields) <= set(content))):
            raise InputError(f"{path.name} lacks all or part of {section!r}")
    description["thresholds"].pop("clear", None)  # Version 0.3 dropped small lesions beside a larger one by it.
    return with_optional_fields(description)

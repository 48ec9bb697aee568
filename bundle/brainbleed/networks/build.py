"""Builds a network from the plain description that is stored beside its weights."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import torch
from torch import nn

from brainbleed.errors import InputError

# A description comes with weights from anywhere, so it may name a network and nothing else.
NETWORK_MODULES = ("brainbleed.networks", "monai.networks.nets")


def build_network(architecture: Mapping[str, Any]) -> nn.Module:
    """The network named by ``architecture["class"]``, with the other entries as its arguments."""
    arguments = dict(architecture)
    name = str(arguments.pop("class", ""))
    module, _, class_name = name.rpartition(".")
    network_class = getattr(import_module(module), class_name, None) if module in NETWORK_MODULES else None
    if not (isinstance(network_class, type) and issubclass(network_class, nn.Module)):
        raise InputError(f"{name!r} is not a network of {' or '.join(NETWORK_MODULES)}")
    try:
        network = network_class(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot build {name}: {error}") from None
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

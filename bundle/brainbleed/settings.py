"""Writes down how a transform, loss or other part is set up, in the same way on every run."""

from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

# Attributes that hold state or data, and no setting.
NO_SETTING = {"data", "training", "optimizer", "logger", "parts", "cache_dir", "num_workers"}


def settings_of(part: Any, _around: tuple[int, ...] = ()) -> Any:
    """Plain JSON of a part's class and public attributes. Random states and learned weights are left out."""
    if isinstance(part, Enum):
        return str(part)
    if part is None or isinstance(part, bool | int | str):
        return part
    if isinstance(part, float):
        return part if np.isfinite(part) else str(part)
    if id(part) in _around:
        return None
    inner = partial(settings_of, _around=(*_around, id(part)))
    if isinstance(part, np.ndarray | np.generic | torch.Tensor):
        return inner(part.tolist())
    if isinstance(part, Mapping):
        return {str(key): inner(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [inner(item) for item in part]
    if isinstance(part, set | frozenset):
        return sorted(map(str, part))
    if isinstance(part, CodeType):
        return inner([part.co_code.hex(), part.co_names, part.co_consts])
    if isinstance(part, FunctionType) and part.__name__ == "<lambda>":
        return inner(part.__code__)
    if isinstance(part, partial):
        return inner([part.func, [item for item in part.args if not isinstance(item, torch.nn.Module)], part.keywords])
    if hasattr(part, "__qualname__") or isinstance(part, torch.dtype):
        return getattr(part, "__qualname__", str(part))
    return {"class": type(part).__name__, **inner(_attributes(part))}


def _attributes(part: Any) -> dict[str, Any]:
    if isinstance(part, torch.optim.Optimizer):
        return part.defaults
    found = {
        key: value for key, value in getattr(part, "__dict__", {}).items() if key[0] != "_" and key not in NO_SETTING
    }
    if isinstance(part, torch.nn.Module):
        return found | dict(part.named_children()) | dict(part.named_buffers(recurse=False))
    return {key: value for key, value in found.items() if not isinstance(value, np.random.RandomState)}

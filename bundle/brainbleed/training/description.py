"""What a training run builds, and writes beside its weights."""

from typing import Any

from brainbleed.weights import load_model, with_optional_fields


def describe_run(init_weights: str | None = None, **description: Any) -> dict[str, Any]:
    """The description as configured. Sections that are left as the default model has them follow ``init_weights``."""
    if init_weights:
        default, start = load_model().description, load_model(init_weights).description
        for section in ("name", "architecture", "preprocessing", "thresholds"):
            if description[section] == default[section]:
                description[section] = start[section]
    return with_optional_fields(description)

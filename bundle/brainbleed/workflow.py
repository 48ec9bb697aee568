"""What ``monai.bundle run`` lacks: short error messages, and an error for a misspelt override."""

import difflib
import inspect
import json
import re
import sys
from types import TracebackType
from typing import Any

from monai.bundle import ConfigWorkflow

from brainbleed import bundle_root
from brainbleed.errors import InputError, input_error_behind

# MONAI and MONAI Label read or set these without a reference to them.
MONAI_IDS = {"_meta_", "imports", "initialize", "finalize", "displayable_configs", "handlers"}


def guard_run() -> None:
    """The first step of a run."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _print_briefly
    # MONAI gives a config no view of itself, so the workflow that is running it is found on the stack.
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    if frame:
        config = frame.f_locals["self"].parser.config
        # Settings of the bundle's other workflows count only if that workflow's config is merged in too.
        shipped = [json.loads(path.read_bytes()) for path in (bundle_root() / "configs").glob("*.json")]
        declared = [ids for ids in shipped if {name.split("#")[0] for name in ids} <= set(config)] or shipped
        _check_ids(config, declared, set(re.findall(r"[@%](\w+(?:(?:#|::)\w+)*)", repr(config))))


def _check_ids(config: dict[str, Any], declared: list[dict], references: set[str], prefix: str = "") -> None:
    """Refuses an id that the bundle does not declare and that nothing refers to, since it can have no effect."""
    known = {name for section in declared for name in section}
    for name, value in config.items():
        full_id = prefix + name
        if name in ("train", "validate") and not prefix:
            _check_ids(value, [section.get(name, {}) for section in declared], references, f"{name}#")
        elif name not in known | MONAI_IDS and not any(
            f"{reference.replace('::', '#')}#".startswith(f"{full_id}#") for reference in references
        ):
            hint = "".join(f"; did you mean --{prefix}{close}?" for close in difflib.get_close_matches(name, known, 1))
            raise InputError(f"--{full_id} is not a setting of this config{hint}")


def _print_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(f"brainbleed: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)

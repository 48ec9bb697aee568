"""What ``monai.bundle run`` lacks: short error messages, and an error for a misspelt setting."""

import difflib
import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

from brainbleed import bundle_root
from brainbleed.errors import InputError, input_error_behind

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
# MONAI and MONAI Label read or set these without a reference to them.
MONAI_IDS = {"_meta_", "imports", "initialize", "finalize", "displayable_configs", "handlers"}
MONAI_OPTIONS = ("run_id", "init_id", "final_id", "meta_file", "logging_file", "tracking", "args_file", "config_file")


def _is_monai_command() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", "") == "monai.bundle.__main__"


def briefly(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """For what a config calls: under ``python -m monai.bundle``, bad input ends the run with its message alone."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if _is_monai_command() and (cause := input_error_behind(error)):
                sys.exit(f"brainbleed: {cause}")
            raise

    return call


@briefly
def run(engine: Any) -> None:
    engine.run()


def parse_options(words: Sequence[str]) -> dict[str, Any]:
    """``--name value`` and ``--name=value``, read as ``monai.bundle`` reads them."""
    from fire.parser import DefaultParseValue

    options = {}
    for word, following in pairwise([*words, "--"]):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            value = value if has_value else "True" if following.startswith("--") else following
            options[name.replace("-", "_")] = DefaultParseValue(value)
    return options


@briefly
def check_command_line() -> None:
    """The first step of a run. MONAI would take a misspelt option for a new id, and go on without it."""
    if not _is_monai_command():
        return
    from monai.bundle import ConfigParser

    options = parse_options(sys.argv[1:])
    options = (ConfigParser.load_config_file(options["args_file"]) if "args_file" in options else {}) | options
    if "config_file" in options:
        check_settings(options["config_file"], {key: options[key] for key in options if key not in MONAI_OPTIONS})


def check_settings(config_files: Any, overrides: Mapping[str, Any]) -> None:
    from monai.bundle import ConfigParser

    parser = ConfigParser(ConfigParser.load_config_files(config_files))
    parser.update(dict(overrides))
    config: Any = parser.config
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
            raise InputError(f"--{full_id} is not a setting of this config{did_you_mean(name, known, prefix)}")


def did_you_mean(name: str, known: Any, prefix: str) -> str:
    return "".join(f"; did you mean --{prefix}{close}?" for close in difflib.get_close_matches(name, known, 1))

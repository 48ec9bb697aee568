"""Makes a run's weights one of the shipped models. Kernels are stored in half precision, which halves the file.

    python scripts/ship.py NAME WEIGHTS [--thresholds CROSS_VALIDATION/thresholds.json]

Then write the model's known errors into the "limits" of its JSON, and its figures into the model card.
"""

import argparse
import json
from pathlib import Path

import torch

from brainbleed import __version__, bundle_root
from brainbleed.files import write_json
from brainbleed.training.launch import run_script
from brainbleed.weights import SHIPPED_MODELS, load_model, revised


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=[name for name in SHIPPED_MODELS if name != "default"])
    parser.add_argument("weights", type=Path)
    parser.add_argument("--thresholds", type=lambda path: json.loads(Path(path).read_bytes()), default={})
    arguments = parser.parse_args()
    model, target = load_model(arguments.weights), bundle_root() / "models" / SHIPPED_MODELS[arguments.name]
    torch.save({name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in model.state.items()}, target)
    description = revised(model.description, thresholds=arguments.thresholds)
    write_json(target.with_suffix(".json"), description | {"name": arguments.name, "version": __version__})


if __name__ == "__main__":
    run_script(main)

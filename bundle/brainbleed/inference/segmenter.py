"""Runs the stages that ``inference.json`` declares on one scan."""

import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.inferers import Inferer
from torch import nn

from brainbleed import bundle_root
from brainbleed.errors import unwrapped
from brainbleed.findings.lesions import find_lesions
from brainbleed.findings.result import Result
from brainbleed.hardware import uses_float32
from brainbleed.imaging.scan import Scan
from brainbleed.networks.folding import fold_batch_norms
from brainbleed.transforms.lesions import outline_on_scan
from brainbleed.weights import load_model


class Segmenter:
    """Maps a :class:`Scan` to its :class:`Result`. It writes nothing."""

    def __init__(
        self,
        preprocessing: Callable,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable,
        device: str | torch.device,
        identity: Mapping[str, str],
    ) -> None:
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, inferer, postprocessing
        # In half precision, folding would round otherwise than the plain network, which MONAI's own tools run.
        self.network = fold_batch_norms(network) if uses_float32(torch.device(device)) else network.eval()
        self.device = device
        self.identity = {**identity, "settings_sha256": _fingerprint(preprocessing, network, inferer, postprocessing)}

    def __call__(self, scan: Scan) -> Result:
        with unwrapped(), torch.inference_mode():
            data = self.preprocessing({"image": scan})
            data["pred"] = self.inferer(data["image"][None].to(self.device), self.network)[0]
            data = self.postprocessing(data)
        grid, mask = data["model_grid"], data["pred"][0].numpy().T
        doubtful_mask = outline_on_scan(data["doubtful"], data["probability"], data["outline"], grid)
        confidence_at = partial(grid.values_at, data["confidences"])
        lesions, doubtful = (
            find_lesions(scan, each, data["midline_plane"], confidence_at) for each in (mask, doubtful_mask)
        )
        probability_map = partial(grid.to_scan, data["probability"], "bilinear", np.float32)
        return Result(
            scan, mask, data["scan_probability"], lesions, self.identity, probability_map, doubtful, doubtful_mask
        )


def _fingerprint(preprocessing: Any, network: nn.Module, inferer: Inferer, postprocessing: Any) -> str:
    """Tells apart pipelines with the same weights and other settings."""
    steps = [
        step for stage in (preprocessing, inferer, postprocessing) for step in getattr(stage, "transforms", [stage])
    ]
    return hashlib.sha256(repr([network, *((type(step), vars(step)) for step in steps)]).encode()).hexdigest()


def load_segmenter(model: str | Path = "default", device: str | None = None) -> Segmenter:
    """The pipeline of ``configs/inference.json``, with a shipped model or a weights file."""
    parser = ConfigParser()
    parser.read_config(bundle_root() / "configs" / "inference.json")
    # Objects go into the config as they are; a user's text could be taken for a reference or an expression.
    parser["trained_model"] = load_model(model)
    if device:
        parser["device"] = torch.device(device)
    with unwrapped():
        return parser.get_parsed_content("segmenter")

"""Runs the pipeline on one scan."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import nn

from brainbleed.errors import naming, unwrapped
from brainbleed.files import digest
from brainbleed.findings.measuring import Reading
from brainbleed.findings.result import Result
from brainbleed.hardware import default_device, uses_float32
from brainbleed.imaging.scan import Scan
from brainbleed.inference.pipeline import Pipeline
from brainbleed.networks.folding import fold_batch_norms
from brainbleed.settings import settings_of
from brainbleed.transforms.sample import ANATOMY, CANDIDATES, as_array, head_of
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
        limits: Mapping[str, Any] | None = None,
    ) -> None:
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, inferer, postprocessing
        # In half precision, folding would round otherwise than the plain network, which MONAI's own tools run.
        self.network = fold_batch_norms(network) if uses_float32(torch.device(device)) else network.eval()
        self.device, self.limits = device, limits or {}
        settings = [repr(network), settings_of([preprocessing, inferer, postprocessing])]
        self.identity = {**identity, "settings_sha256": digest(settings)}

    def logits(self, sample: Mapping[str, Any]) -> dict[Any, Any]:
        """The preprocessed sample, with the network's output as ``pred``."""
        with unwrapped(), torch.inference_mode():
            data = self.preprocessing(sample)
            return data | {
                "pred": self.inferer(data["image"].as_subclass(torch.Tensor)[None].to(self.device), self.network)[0]
            }

    def read(self, scan: Scan) -> Reading:
        with unwrapped():
            data = self.postprocessing(self.logits({"image": scan}))
        mask = as_array(data["pred"])[0].T.astype(np.uint8, copy=False)
        return Reading(
            scan, head_of(data["image"]), data[CANDIDATES], data.get(ANATOMY), mask, self.identity, self.limits
        )

    def __call__(self, scan: Scan) -> Result:
        return self.read(scan).result()


def load_segmenter(model: str | Path = "default", device: str | None = None) -> Segmenter:
    """The pipeline with a shipped model or a weights file."""
    trained, device = load_model(model), device or default_device()
    with naming(trained.path.with_suffix(".json")):
        stages = Pipeline(trained.description)
        network = stages["network_def"]
    network = trained.load_into(network).to(device)
    steps = stages["preprocessing"], network, stages["inferer"], stages["postprocessing"]
    return Segmenter(*steps, device, trained.identity, trained.limits)

"""Makes hosts for simulated lesions from a run's normal training scans."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from brainbleed.errors import InputError
from brainbleed.files import atomic, digest
from brainbleed.inference.inferers import SliceStackInferer
from brainbleed.labels import LEFT_CHANNEL, REGION_CHANNELS
from brainbleed.simulation.hosts import Host, build_host
from brainbleed.training.dataset import CropDataset
from brainbleed.transforms.sample import as_array
from brainbleed.weights import Model
from brainbleed.workflow import briefly

logger = logging.getLogger(__name__)


@briefly
def load_hosts(real: CropDataset, start: Model | None, transform: Callable) -> list[Host]:
    """``start`` labels each scan's anatomy, once; the hosts are kept beside the cached scans."""
    if not (start and start.knows_anatomy):
        raise InputError("real scans join the simulated heads only in a second stage; give --init_weights simulated")
    network, hosts = start.network(), []
    spacing = np.array([start.description["preprocessing"][key] for key in ("slab_mm", "pixel_mm", "pixel_mm")])
    normal = [number for number in range(len(real.data)) if real.places.is_normal(number)]
    for number in tqdm(normal, "Finding the anatomy of normal scans", unit="scan", disable=None, leave=False):
        cached: Path = real.files[number]
        path = cached.with_name(f"host-{digest([cached.name, start.sha256])[:24]}.pt")
        if not path.exists():
            planes = {key: plane.astype(np.float32) for key, plane in real.planes(number).items()}
            with torch.inference_mode():
                logits = as_array(SliceStackInferer(mirror=False)(transform(planes)["image"][None], network)[0])
            region = logits[REGION_CHANNELS].argmax(0).astype(np.uint8)
            try:
                host = build_host(planes["image"][0], region, logits[LEFT_CHANNEL] > 0, spacing)
            except InputError as error:
                logger.info("%s hosts no simulated lesions: %s", real.data[number]["image"], error)
                continue
            with atomic(path) as staged:
                host.save(staged)
        hosts.append(Host.load(path))
    return hosts

"""The device to compute on, and the precision that is fastest on it."""

import os
from functools import cache

import torch


def default_device() -> str:
    """A GPU if there is one. Under ``torchrun``, each process on a machine takes its own."""
    if not torch.cuda.is_available():
        return "cpu"
    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"


@cache
def cpu_has_bfloat16() -> bool:
    """True only with instructions for it, since emulating it is slow. ``ONEDNN_MAX_CPU_ISA=AVX2`` makes it false."""
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def uses_float32(device: torch.device) -> bool:
    """Whether :func:`mixed_precision` changes nothing."""
    return device.type != "cuda" and not (device.type == "cpu" and cpu_has_bfloat16())


def mixed_precision(device: torch.device) -> torch.autocast:
    """float16 on a CUDA GPU, bfloat16 on a CPU that has it, and else no change."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16)
    return torch.autocast("cpu", torch.bfloat16, enabled=not uses_float32(device))

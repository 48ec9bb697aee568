"""Ends a distributed run."""

import gc

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def leave_process_group(network: DistributedDataParallel) -> None:
    """The group's threads live while the wrapper refers to it, and one that is at work as Python exits aborts it."""
    dist.barrier()
    del network.reducer, network.logger, network.process_group
    dist.destroy_process_group()
    gc.collect()

"""Data-parallel training under `torchrun`."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module

import torch
from torch import distributed, nn

from signtree.core.errors import SigntreeError

# The workers wait in a broadcast while rank 0 trains the experts and exports the model.
_COLLECTIVE_TIMEOUT = timedelta(days=1)


class WorkerExit(Exception):  # noqa: N818
    """Ends a worker's run after the data-parallel stages."""


@dataclass(frozen=True)
class DistributedContext:
    """This process's position in the process group. The defaults describe a single process.

    Attributes:
        rank: The index among all processes.
        world_size: The number of processes.
        local_rank: The index among this node's processes.
        local_world_size: The number of processes on this node.
    """

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1

    @staticmethod
    def from_environment() -> DistributedContext:
        """Read the variables that `torchrun` sets."""
        if not distributed.is_available() or not distributed.is_torchelastic_launched():
            return DistributedContext()
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        return DistributedContext(*(int(os.environ[name]) for name in names))

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, the only process that reports progress and writes files."""
        return self.rank == 0

    def select_local_device(self, device: torch.device) -> torch.device:
        """Return `cuda:<local_rank>` in a distributed CUDA run, otherwise `device` unchanged."""
        if self.world_size == 1 or device.type != "cuda":
            return device
        if device.index is not None:
            problem = f"names one GPU, but WORLD_SIZE={self.world_size}"
            raise SigntreeError(f"device {device}", problem, "Use --device cuda")
        gpu_count = torch.cuda.device_count()
        if self.local_world_size > gpu_count:
            problem = f"LOCAL_WORLD_SIZE={self.local_world_size} exceeds the {gpu_count} GPUs"
            raise SigntreeError(f"device {device}", problem, "Start one process per visible GPU")
        torch.cuda.set_device(self.local_rank)
        return torch.device("cuda", self.local_rank)

    @contextmanager
    def join_process_group(self, device: torch.device) -> Iterator[None]:
        """Initialize the process group, and translate a lost connection into `SigntreeError`."""
        if self.world_size == 1:
            yield
            return
        if not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            # If optimizers imported it later, its default arguments would keep the group alive.
            import_module("torch.distributed.nn")
            distributed.init_process_group(backend, timeout=_COLLECTIVE_TIMEOUT)
            atexit.register(_destroy_process_group)
        try:
            yield
        except RuntimeError as error:
            if "gloo" not in str(error).casefold():
                raise
            raise SigntreeError(
                f"process of rank {self.rank}",
                "lost the connection to another process",
                "See that process's error message",
            ) from error

    def wrap_data_parallel(self, network: nn.Module) -> nn.Module:
        """Return `network`, wrapped to average its gradients if there are several processes."""
        return network if self.world_size == 1 else nn.parallel.DistributedDataParallel(network)

    def broadcast_number(self, number: float) -> float:
        """Return rank 0's `number`."""
        if self.world_size == 1:
            return number
        tensor = torch.tensor(number, dtype=torch.float64)
        distributed.broadcast(tensor, 0)
        return tensor.item()

    def broadcast_bytes(self, content: bytes) -> bytes:
        """Return rank 0's `content`."""
        if self.world_size == 1:
            return content
        length = int(self.broadcast_number(len(content)))
        if length == 0:
            return b""
        buffer = bytearray(content if self.is_main_process else length)
        distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)

    def release_workers(self) -> None:
        """Raise `WorkerExit` in every process but rank 0."""
        if not self.is_main_process:
            raise WorkerExit


def _destroy_process_group() -> None:
    """Stop Gloo's threads. One that frees a tensor during shutdown aborts the interpreter."""
    gc.collect()
    if distributed.is_initialized():
        distributed.destroy_process_group()


SINGLE_PROCESS = DistributedContext()

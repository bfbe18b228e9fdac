"""Saving and restoring the state of an interrupted run."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from signtree.core.atomic import atomic_write
from signtree.core.errors import SigntreeError
from signtree.models.manifest import EpochMetrics
from signtree.training.engine.distributed import SINGLE_PROCESS, DistributedContext
from signtree.training.engine.loop import TrainingState
from signtree.training.networks.utilities import to_storable_tensors

# The tensor that holds the JSON-encoded training state and history.
_RECORD_KEY = "record"
_Record = tuple[TrainingState, list[EpochMetrics]]


@dataclass(frozen=True)
class Checkpoint:
    """A safetensors file from which a run resumes.

    Attributes:
        path: The file. In a distributed run, only rank 0 reads and writes it.
        tensors: The live tensors of the network, optimizer and samplers, restored in place.
        distributed: The process group to which rank 0 broadcasts the file.
    """

    path: Path
    tensors: dict[str, Tensor]
    distributed: DistributedContext = SINGLE_PROCESS

    def save(self, state: TrainingState, history: list[EpochMetrics]) -> None:
        """Atomically write the tensors, `state` and `history`."""
        if not self.distributed.is_main_process:
            return
        record = torch.tensor(list(msgspec.json.encode((state, history))), dtype=torch.uint8)
        content = safetensors.torch.save(to_storable_tensors(self.tensors) | {_RECORD_KEY: record})
        with atomic_write(self.path) as temporary_path:
            temporary_path.write_bytes(content)

    @torch.no_grad()
    def restore(self) -> _Record:
        """Load the saved tensors in place.

        Returns:
            The saved state and history, or the initial ones if the file does not exist.

        Raises:
            SigntreeError: The file is damaged, or this process's run differs from rank 0's.
        """
        self._check_same_run_as_main_process()
        try:
            exists = self.distributed.is_main_process and self.path.exists()
            content = self.distributed.broadcast_bytes(self.path.read_bytes() if exists else b"")
            if not content:
                return TrainingState(), []
            saved_tensors = safetensors.torch.load(content)
            for name, tensor in self.tensors.items():
                tensor.copy_(saved_tensors[name])
            return msgspec.json.decode(saved_tensors[_RECORD_KEY].numpy().tobytes(), type=_Record)
        except (SafetensorError, msgspec.MsgspecError, KeyError, OSError) as error:
            raise SigntreeError(
                self.path, f"is damaged ({error})", "Delete it to train from the start"
            ) from error

    def _check_same_run_as_main_process(self) -> None:
        """Compare file names, which contain a hash of the data and the settings."""
        name = self.path.name.encode()
        if self.distributed.broadcast_bytes(name) != name:
            raise SigntreeError(
                f"process of rank {self.distributed.rank}",
                "has other data or settings than rank 0",
                "Give every process the same command and the same files",
            )

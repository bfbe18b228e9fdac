"""Runs one graph in ONNX Runtime."""

from __future__ import annotations

import os
import threading
from contextlib import nullcontext
from pathlib import Path
from weakref import WeakValueDictionary

import onnxruntime

from signtree.core.arrays import ByteArray, FloatArray
from signtree.core.errors import SigntreeError
from signtree.core.forking import ForkGuard
from signtree.core.paths import PathLike
from signtree.inference.devices import CPU, Device

# Covers Windows' ETW provider, and programs that imported ONNX Runtime before signtree.
onnxruntime.disable_telemetry_events()

# Crops per batch: small enough that the activations stay in the CPU cache.
CHUNK_SIZE = 32
_MAX_INTRA_OP_THREADS = 4
_MAX_CAUSE_LENGTH = 200
# ONNX names an external data file only under the key "location". Protobuf stores that string after
# its length, 8, as a varint, which ends in 0x08 or, if padded, in 0x00.
_EXTERNAL_DATA_KEYS = (b"\x08location", b"\x00location")


def read_graph_file(path: Path, max_bytes: int) -> bytes:
    """Return the content of an `.onnx` file of at most `max_bytes`."""
    if not path.is_file() or path.stat().st_size > max_bytes:
        raise SigntreeError(path, f"is not a file of at most {max_bytes:,} bytes", "Check the path")
    return path.read_bytes()


class Session:
    """An inference session for a graph with one input.

    Args:
        graph: The serialized ONNX model.
        source: The file that error messages name.
        threads: The maximum number of intra-op threads.
        device: Where the graph runs.

    Raises:
        SigntreeError: The graph does not load, or refers to external data.
    """

    def __init__(
        self, graph: bytes, source: PathLike, threads: int = 1, device: Device = CPU
    ) -> None:
        self._graph = graph
        self._source = source
        self._threads = min(threads, _MAX_INTRA_OP_THREADS)
        self._device = device
        self._run_lock = nullcontext() if device.supports_concurrent_runs else threading.Lock()
        if b"location" in graph and any(key in graph for key in _EXTERNAL_DATA_KEYS):
            problem = "has a graph that refers to another file"
            raise SigntreeError(source, problem, "Export it without external data")
        # By process ID and thread count, because a forked child lacks its parent's threads.
        self._sessions: dict[tuple[int, int], onnxruntime.InferenceSession] = {}
        self._fork_guard = ForkGuard(self._sessions)
        self._input_names = [entry.name for entry in self._get_session(self._threads).get_inputs()]

    def __call__(
        self, batch: ByteArray | FloatArray, single_thread: bool = False
    ) -> list[FloatArray]:
        """Return the graph's outputs.

        Intra-op threads minimize the latency of one small batch. For throughput, run several
        batches concurrently with `single_thread`.
        """
        session = self._get_session(
            1 if single_thread and self._device.is_default else self._threads
        )
        try:
            with self._run_lock:
                return list(session.run(None, dict.fromkeys(self._input_names, batch)))
        # ONNX Runtime's errors share no base class.
        except Exception as error:
            raise self._convert_error(error) from error

    def _get_session(self, threads: int) -> onnxruntime.InferenceSession:
        key = (os.getpid(), threads)
        if key not in self._sessions:
            try:
                self._sessions.setdefault(key, self._device.create_session(self._graph, threads))
            except Exception as error:
                raise self._convert_error(error) from error
        return self._sessions[key]

    def _convert_error(self, error: Exception) -> SigntreeError:
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH]
        if not self._device.is_default:
            problem = f"has a graph that does not run on {self._device.name} ({cause})"
            return SigntreeError(self._source, problem, "Use another device or precision")
        problem = f"has a graph that does not run ({cause})"
        return SigntreeError(self._source, problem, "Copy or train it again")


_shared_sessions: WeakValueDictionary[tuple[bytes, int, Device], Session] = WeakValueDictionary()


def get_shared_session(
    graph: bytes, source: PathLike, threads: int = 1, device: Device = CPU
) -> Session:
    """Return a session for `graph`, which is an existing one while that is still in use."""
    session = _shared_sessions.get((graph, threads, device))
    if session is None:
        session = _shared_sessions[graph, threads, device] = Session(graph, source, threads, device)
    return session

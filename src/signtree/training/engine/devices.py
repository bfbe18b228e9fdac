"""Device selection, thread limits, seeding and mixed precision."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from signtree.core.errors import SigntreeError

CPU = torch.device("cpu")
_DEVICE_TYPES = ("cpu", "cuda", "mps")


def choose_device(name: str) -> torch.device:
    """Return a working device.

    Args:
        name: "cpu", "cuda", "cuda:N", "mps", or "auto" for the first available of CUDA, MPS
            and the CPU.

    Raises:
        SigntreeError: The device is unknown or unusable. There is no fallback to another.
    """
    name = name.casefold()
    if name == "auto":
        name = _detect_device_type()
    if name.partition(":")[0] not in _DEVICE_TYPES:
        raise SigntreeError(
            f"device {name}", "is not known", "Use --device auto, cpu, cuda, cuda:N or mps"
        )
    try:
        device = torch.device(name)
        # A listed GPU can still lack a driver or kernels that match this PyTorch build.
        torch.ones(1, device=device).add(1).item()
    except (AssertionError, RuntimeError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise SigntreeError(
            f"device {name}",
            f"cannot be used ({cause})",
            "Install a PyTorch build and driver that support it, or pass --device cpu",
        ) from error
    return device


def _detect_device_type() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def move_to_device(network: nn.Sequential, device: torch.device) -> nn.Sequential:
    """Move `network` to `device` in channels-last format, in which convolutions are fastest."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


@contextmanager
def limit_torch_threads(threads: int | None) -> Iterator[None]:
    """Set PyTorch's thread count, unless `threads` is None, and restore it on exit."""
    previous_threads = torch.get_num_threads()
    torch.set_num_threads(threads or previous_threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous_threads)


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed the CPU generator (weight initialization, dropout), and restore it on exit."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def enable_autocast(device: torch.device) -> torch.autocast:
    """Return a bfloat16 autocast context, disabled on hardware without native bfloat16."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device))


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

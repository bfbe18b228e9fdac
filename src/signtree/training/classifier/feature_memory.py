"""The replay memory with which a class is added to a model without its training data.

For each head, a model file stores the input features of a few thousand augmented samples. It
stores neither their pixels nor their labels.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from signtree.core.arrays import ByteArray, FloatArray
from signtree.training.networks.utilities import run_network

MEMORY_SIZE = 4096
MEMORY_SAMPLES_PER_CLASS = 128


def compute_head_features(network: nn.Sequential, inputs: ByteArray | FloatArray) -> Tensor:
    """Return the inputs of the last layer, shape (sample_count, feature_count)."""
    return torch.from_numpy(run_network(network[:-1], inputs))


def encode_features(prefix: str, features: Tensor) -> dict[str, Tensor]:
    """Quantize `features` to uint8 with a scale per column. After a ReLU, none is negative."""
    min_range = torch.full((1, features.shape[1]), 1e-6)
    scale = torch.cat([features, min_range]).amax(dim=0) / 255
    return {f"{prefix}rows": (features / scale).round().byte(), f"{prefix}scale": scale}


def decode_features(prefix: str, memory: Mapping[str, Tensor]) -> Tensor:
    """Return the features that `encode_features` stored under `prefix`."""
    return memory[f"{prefix}rows"] * memory[f"{prefix}scale"]

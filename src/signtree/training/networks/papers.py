"""The two papers' networks: no batch normalization, and Glorot-uniform initialization."""

from __future__ import annotations

import math
from typing import TypeVar

from torch import nn

from signtree.core.errors import SigntreeError
from signtree.training.networks.blocks import NamedLayers
from signtree.training.networks.convnet import PerImageStandardization
from signtree.training.networks.registry import register_network
from signtree.training.recipes.schema import NetworkConfig

_Layer = TypeVar("_Layer", nn.Conv2d, nn.Linear)
_VGG_BLOCK_DROPOUT = 0.2


@register_network("vgg")
def build_vgg(config: NetworkConfig, output_count: int) -> NamedLayers:
    """Yield the layers of the hierarchical paper's VGG-8.

    Args:
        config: The architecture. A layer of stride 2 stands for an unpadded convolution of
            stride 1, followed by 2x2 max pooling and dropout.
        output_count: The number of logits.

    Raises:
        SigntreeError: `config.size` is too small for the number of pooling layers.
    """
    if config.standardise:
        yield "standardise", PerImageStandardization()
    in_channels = 3
    side_px = config.size
    for index, (out_channels, stride) in enumerate(config.layers):
        ends_block = stride == 2
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=0 if ends_block else 1)
        yield f"conv{index}", _initialize_glorot(convolution)
        yield f"relu{index}", nn.ReLU(inplace=True)
        if ends_block:
            yield f"pool{index}", nn.MaxPool2d(2)
            yield f"drop{index}", nn.Dropout(_VGG_BLOCK_DROPOUT)
            side_px = (side_px - 2) // 2
        in_channels = out_channels
    if side_px < 1:
        problem = f"is {config.size}, which is too small for these layers' pooling"
        raise SigntreeError("network.size", problem, "Raise it, or use fewer layers of stride 2")
    yield from _build_dense_head(config, in_channels * side_px**2, output_count)


@register_network("pcnn")
def build_pcnn(config: NetworkConfig, output_count: int) -> NamedLayers:
    """Yield the layers of the pure CNN, which ends in global average pooling.

    Args:
        config: The architecture. The last of its layers is a 1x1 convolution. With
            `config.dense`, a hidden dense layer replaces the pooling, as in the paper's ablations.
        output_count: The number of logits.
    """
    if config.standardise:
        yield "standardise", PerImageStandardization()
    in_channels = 3
    side_px = config.size
    for index, (out_channels, stride) in enumerate(config.layers):
        kernel_size = 1 if index == len(config.layers) - 1 else 3
        convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2)
        yield f"conv{index}", _initialize_glorot(convolution)
        yield f"relu{index}", nn.ReLU(inplace=True)
        in_channels = out_channels
        side_px = math.ceil(side_px / stride)
    if not config.dense:
        # The paper pools after its 1x1 convolution to the classes. Both are linear, so pooling
        # first and applying a linear head is equivalent.
        yield "pool", nn.AdaptiveAvgPool2d(1)
        side_px = 1
    yield from _build_dense_head(config, in_channels * side_px**2, output_count)


def _build_dense_head(config: NetworkConfig, feature_count: int, output_count: int) -> NamedLayers:
    yield "flatten", nn.Flatten()
    if config.dense:
        yield "dense", _initialize_glorot(nn.Linear(feature_count, config.dense))
        yield "relu", nn.ReLU(inplace=True)
        yield "drop", nn.Dropout(config.dropout)
    yield "head", _initialize_glorot(nn.Linear(config.dense or feature_count, output_count))


def _initialize_glorot(layer: _Layer) -> _Layer:
    nn.init.xavier_uniform_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer

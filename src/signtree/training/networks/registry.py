"""The registry of network families, keyed by the recipe's `network.family`."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

from torch import nn

from signtree.training.networks.blocks import NamedLayers
from signtree.training.recipes.schema import NetworkConfig, NetworkFamily

# Takes the network's configuration and its number of outputs.
NetworkBuilder = Callable[[NetworkConfig, int], NamedLayers]

_BUILDERS: dict[NetworkFamily, NetworkBuilder] = {}


def register_network(family: NetworkFamily) -> Callable[[NetworkBuilder], NetworkBuilder]:
    """Return a decorator that registers the builder of `family`.

    A new family's name must also be added to `NetworkFamily`, against which recipes are
    validated without importing PyTorch.
    """

    def register_builder(builder: NetworkBuilder) -> NetworkBuilder:
        _BUILDERS[family] = builder
        return builder

    return register_builder


def build_network(config: NetworkConfig, output_count: int) -> nn.Sequential:
    """Return a randomly initialized network of `config.family` with `output_count` outputs."""
    return nn.Sequential(OrderedDict(_BUILDERS[config.family](config, output_count)))

"""Deriving networks from the layers of a classifier."""

from __future__ import annotations

import copy
from collections import OrderedDict

import torch
from torch import Tensor, nn

from signtree.core.arrays import IntArray

_QUANTILE_COUNT = 1000


def split_network(network: nn.Sequential, conv_index: int) -> tuple[nn.Sequential, nn.Sequential]:
    """Return the layers before `conv<conv_index>`, and the rest. Both share `network`'s weights."""
    layers = list(network.named_children())
    split_index = [name for name, _ in layers].index(f"conv{conv_index}")
    backbone = nn.Sequential(OrderedDict(layers[:split_index]))
    branch = nn.Sequential(OrderedDict(layers[split_index:]))
    return backbone, branch


def select_outputs(network: nn.Sequential, output_indices: IntArray) -> nn.Sequential:
    """Return a copy of `network` whose head has only the outputs at `output_indices`."""
    pruned = copy.deepcopy(network)
    head = pruned.get_submodule("head")
    for name in ("weight", "bias"):
        rows = head.get_parameter(name).detach()[output_indices.tolist()]
        setattr(head, name, nn.Parameter(rows))
    return pruned


def build_identity_block(weights: dict[str, Tensor], index: int) -> dict[str, Tensor]:
    """Return weights with which block `index` passes on the previous block's output (Net2Net).

    Its batch norm restores the mean and deviation that it removes. Both are estimated from the
    previous batch norm in `weights`, whose output is taken to be Gaussian.
    """
    quantiles = torch.special.ndtri((torch.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT)
    previous = f"norm{index - 1}"
    inputs = (
        quantiles[:, None] * weights[f"{previous}.weight"] + weights[f"{previous}.bias"]
    ).relu()
    variances, means = torch.var_mean(inputs, dim=0)
    return {
        f"conv{index}.weight": nn.init.dirac_(torch.empty(len(means), len(means), 3, 3)),
        f"norm{index}.weight": variances.sqrt(),
        f"norm{index}.bias": means,
        f"norm{index}.running_mean": means,
        f"norm{index}.running_var": variances,
        f"norm{index}.num_batches_tracked": torch.tensor(0),
    }

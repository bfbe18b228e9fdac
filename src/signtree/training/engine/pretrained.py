"""Selecting a pretrained model and loading its weights."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.models.archive import WEIGHTS_MEMBER, ModelArchive, read_model
from signtree.models.registry import DEFAULT_MODEL_BY_TASK, PRETRAINED_CONVNET
from signtree.taxonomy.classes import SignClass
from signtree.taxonomy.matching import ClassMatcher
from signtree.training.networks.surgery import build_identity_block
from signtree.training.recipes.loader import get_stored_recipe
from signtree.training.recipes.schema import NetworkConfig, Recipe
from signtree.training.request import is_random_init

logger = logging.getLogger(__name__)


def resolve_pretrained_model(
    init: PathLike | None, recipe: Recipe, bundled_has_seen_data: bool
) -> ModelArchive | None:
    """Return the model to initialize from, or None for random weights.

    Args:
        init: A model file, a bundled model's name, None, "none", or "auto" for the task's
            bundled model if it has the recipe's layers. A catalog model has no layers for a
            classifier's recipe, and stands for the bundled `convnet`.
        recipe: The recipe whose network is to be initialized.
        bundled_has_seen_data: Whether the bundled model was trained on this data set, in which
            case "auto" logs a warning and does not use it.

    Raises:
        SigntreeError: The named model has no trainable weights, or other layers than `recipe`.
    """
    if recipe.network.is_catalog:
        remedy = "Use a recipe with its own layers, such as fast"
        raise SigntreeError(f"recipe {recipe.name}", "needs a pretrained encoder", remedy)
    if is_random_init(init):
        return None
    assert init is not None
    if str(init).casefold() == "auto":
        return _select_bundled_model(recipe, bundled_has_seen_data)
    archive = read_model(init, recipe.network.task)
    archive.check_trainable()
    if archive.manifest.prototypes and (fallback := _select_bundled_model(recipe, False)):
        logger.warning(
            "%s is a catalog model, whose encoder does not fit recipe %s. Starting from the "
            "bundled %s instead.",
            init,
            recipe.name,
            PRETRAINED_CONVNET,
        )
        return fallback
    if not _has_compatible_layers(archive, recipe.network, allows_other_depth=True):
        stored_recipe_name = archive.manifest.training.recipe.get("name")
        raise SigntreeError(
            init,
            f"has other layers than recipe {recipe.name}",
            f"Use its recipe ({stored_recipe_name}), or pass --init none",
        )
    return archive


def _select_bundled_model(recipe: Recipe, has_seen_data: bool) -> ModelArchive | None:
    task = recipe.network.task
    name = PRETRAINED_CONVNET if task == "classify" else DEFAULT_MODEL_BY_TASK[task]
    archive = read_model(name, task)
    if not _has_compatible_layers(archive, recipe.network):
        return None
    if has_seen_data:
        logger.warning(
            "--init auto starts from random weights: the bundled model %s was trained on this "
            "data set, which would bias validation and calibration. "
            "Pass --init %s to use that model anyway.",
            name,
            name,
        )
        return None
    return archive


def _has_compatible_layers(
    archive: ModelArchive, target: NetworkConfig, allows_other_depth: bool = False
) -> bool:
    try:
        source = _get_stored_network_config(archive)
    except msgspec.ValidationError:
        return False
    # Only a dense layer on a feature map ties the weights to one input size.
    accepts_any_size = target.has_global_pooling or target.task != "classify"
    size = source.size if accepts_any_size else target.size
    differs_in_depth = _is_deepened(target, source) or _is_deepened(source, target)
    layers = source.layers if allows_other_depth and differs_in_depth else target.layers
    return source == msgspec.structs.replace(
        target, size=size, layers=layers, dropout=source.dropout, standardise=source.standardise
    )


def _is_deepened(network: NetworkConfig, base: NetworkConfig) -> bool:
    """Return whether `network` is `base` followed by convolutions that can be the identity."""
    depth = len(base.layers)
    return (
        network.family == base.family == "convnet"
        and network.layers[:depth] == base.layers
        and set(network.layers[depth:]) == {(base.layers[-1][0], 1)}
    )


def _get_stored_network_config(archive: ModelArchive) -> NetworkConfig:
    return msgspec.convert(archive.manifest.training.recipe.get("network"), NetworkConfig)


def adopt_encoder_network(recipe: Recipe, base: ModelArchive) -> Recipe:
    """Return a `catalog` recipe with the input size and the layers of the encoder in `base`."""
    network = msgspec.structs.replace(get_stored_recipe(base).network, family="catalog")
    return msgspec.structs.replace(recipe, network=network)


def adopt_pretrained_network(recipe: Recipe, init: ModelArchive | None) -> Recipe:
    """Return `recipe` with the input normalization and the depth that `init` needs."""
    if init is None:
        return recipe
    source = _get_stored_network_config(init)
    layers = source.layers if _is_deepened(source, recipe.network) else recipe.network.layers
    network = msgspec.structs.replace(recipe.network, layers=layers, standardise=source.standardise)
    return msgspec.structs.replace(recipe, network=network)


@torch.no_grad()
def load_pretrained_weights(
    network: nn.Module, archive: ModelArchive, classes: Sequence[SignClass], same_data: bool
) -> None:
    """Copy a classifier's backbone, and the head's rows for outliers and for matching classes.

    Args:
        network: The network to initialize, in place. Its further convolutions become the identity.
        archive: The pretrained model.
        classes: The classes of `network`.
        same_data: Whether `archive` was trained on this data, so that classes match by index.
    """
    state = network.state_dict()
    source_classes = archive.manifest.classes
    if same_data:
        source_by_target = {index: index for index in range(len(classes))}
    else:
        source_by_target = _match_classes(classes, source_classes)
    with _open_weights(archive) as weights:
        index = len(_get_stored_network_config(archive).layers)
        while f"norm{index}.weight" in state:
            weights |= build_identity_block(weights, index)
            index += 1
        # The outlier outputs come last, in the networks that have them.
        outlier_count = min(
            len(weights["head.bias"]) - len(source_classes), len(state["head.bias"]) - len(classes)
        )
        source_by_target |= {-offset: -offset for offset in range(1, outlier_count + 1)}
        for name in ("head.weight", "head.bias"):
            state[name][list(source_by_target)] = weights[name][list(source_by_target.values())]
            weights[name] = state[name]
        network.load_state_dict({name: weights[name] for name in state})


def load_all_weights(network: nn.Module, archive: ModelArchive) -> None:
    """Copy every weight of a model that has the same layers as `network`."""
    with _open_weights(archive) as weights:
        network.load_state_dict(weights)


@contextmanager
def _open_weights(archive: ModelArchive) -> Iterator[dict[str, torch.Tensor]]:
    try:
        yield safetensors.torch.load(archive.members[WEIGHTS_MEMBER])
    except (SafetensorError, KeyError, IndexError, RuntimeError) as error:
        raise SigntreeError(
            archive.path, "has weights that do not fit its recipe", "Copy or train it again"
        ) from error


def _match_classes(targets: Sequence[SignClass], sources: Sequence[SignClass]) -> dict[int, int]:
    """Map each target's index to that of the same class in `sources`, if there is one."""
    matcher = ClassMatcher(sources)
    source_indices = [matcher.find_index(sign, shared_ids=False) for sign in targets]
    return {target: source for target, source in enumerate(source_indices) if source is not None}

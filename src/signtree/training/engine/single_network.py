"""Creating and saving models that consist of one network: detectors, encoders and upscalers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torch import nn

from signtree.core.atomic import atomic_write, check_writable
from signtree.models.archive import WEIGHTS_MEMBER, read_model, write_model
from signtree.models.manifest import (
    FIRST_PASS_ROLE,
    ROLES,
    Calibration,
    EpochMetrics,
    GraphEntry,
    Manifest,
    Metrics,
    Precision,
    TrainingRecord,
)
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.devices import move_to_device
from signtree.training.engine.pretrained import load_all_weights
from signtree.training.networks import build_network
from signtree.training.networks.utilities import (
    count_multiply_adds,
    count_parameters,
    serialize_weights,
)


def create_network(config: TrainingConfig, output_count: int) -> nn.Sequential:
    """Return the recipe's network on `config.device`, with the weights of `config.init` if any."""
    network = build_network(config.recipe.network, output_count)
    if config.init:
        load_all_weights(network, config.init)
    return move_to_device(network, config.device)


def save_network(
    config: TrainingConfig,
    network: nn.Sequential,
    graphs: Mapping[Precision, bytes],
    training_record: TrainingRecord,
    history: Sequence[EpochMetrics],
    threshold: float = 0,
    first_pass: tuple[Mapping[Precision, bytes], float] | None = None,
    refinement_side_px: int = 0,
) -> Manifest:
    """Write `config.output_path`, with the last of `graphs` as the default precision.

    `first_pass` holds the graphs and the exit threshold of an early-exit stage. `threshold` and
    `refinement_side_px` are fields of `Calibration`.

    Returns:
        The manifest, as read back from the file.
    """
    task = config.recipe.network.task
    size_px = config.recipe.network.size
    first_pass_graphs, early_exit_threshold = first_pass or ({}, 1)
    graph_by_entry = {
        GraphEntry(f"{role}.{precision}.onnx", role, precision, size_px, None): graph
        for role, role_graphs in ((ROLES[task], graphs), (FIRST_PASS_ROLE, first_pass_graphs))
        for precision, graph in role_graphs.items()
    }
    entries = tuple(graph_by_entry)
    metrics = Metrics(
        parameters=count_parameters(network),
        multiply_adds=count_multiply_adds(network, size_px),
        graphs={},
        history=tuple(history),
    )
    manifest = Manifest(
        task=task,
        classes=(),
        tree=(),
        graphs=entries,
        precision=entries[-1].precision,
        calibration=Calibration(
            temperature=1,
            threshold=threshold,
            sure=1,
            easy=early_exit_threshold,
            refinement_side_px=refinement_side_px,
        ),
        training=training_record,
        metrics=metrics,
    )
    members = {WEIGHTS_MEMBER: serialize_weights(network.state_dict())}
    members |= {entry.member: graph for entry, graph in graph_by_entry.items()}
    with atomic_write(config.output_path) as temporary_path:
        write_model(temporary_path, manifest, members)
        check_writable(config.output_path, config.overwrite)
    return read_model(config.output_path, task).manifest

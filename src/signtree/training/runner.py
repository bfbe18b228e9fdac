"""Setting up a run's device, threads, seed and process group, and dispatching its task."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.datasets.identity import is_gtsdb, is_gtsrb
from signtree.models.archive import ModelArchive, read_model
from signtree.models.manifest import Manifest
from signtree.training.catalog.base_model import select_base_model
from signtree.training.end_to_end import report_training_scope
from signtree.training.engine.config import TrainingConfig, raise_batch_size
from signtree.training.engine.devices import choose_device, limit_torch_threads, seed_torch
from signtree.training.engine.distributed import DistributedContext, WorkerExit
from signtree.training.engine.pretrained import (
    adopt_encoder_network,
    adopt_pretrained_network,
    resolve_pretrained_model,
)
from signtree.training.request import TrainingRequest, TrainingResult, is_random_init
from signtree.training.tasks import TASK_RUNNERS

logger = logging.getLogger(__name__)


def run_training(request: TrainingRequest, on_progress: ProgressCallback) -> TrainingResult:
    """Train the model that `request` describes, and write it to `request.output_path`.

    Under `torchrun`, only rank 0 reports progress, logs warnings and writes files.
    """
    distributed = DistributedContext.from_environment()
    if distributed.is_main_process:
        return _run_task(request, distributed, on_progress)
    with _suppress_warnings():
        return _run_task(request, distributed, ignore_progress)


def _run_task(
    request: TrainingRequest, distributed: DistributedContext, on_progress: ProgressCallback
) -> TrainingResult:
    for warning in request.dataset.warnings if request.dataset else ():
        logger.warning("%s", warning)
    report_training_scope(request, on_progress)
    config = _build_config(request, distributed)
    has_thread_limit = request.threads is not None or distributed.world_size > 1
    with (
        limit_torch_threads(config.threads if has_thread_limit else None),
        seed_torch(config.seed),
        distributed.join_process_group(config.device),
    ):
        try:
            result = TASK_RUNNERS[config.recipe.network.task](request, config, on_progress)
        except WorkerExit:
            manifest = msgspec.json.decode(distributed.broadcast_bytes(b""), type=Manifest)
            return TrainingResult(manifest, is_main_process=False)
        distributed.broadcast_bytes(msgspec.json.encode(result.manifest))
    return result


def _build_config(request: TrainingRequest, distributed: DistributedContext) -> TrainingConfig:
    recipe = raise_batch_size(request.recipe, distributed.world_size)
    threads_per_process = max(1, resolve_thread_count(None) // distributed.local_world_size)
    init = _resolve_init(request)
    has_limit = request.epochs is not None or request.minutes is not None
    epochs = request.epochs if has_limit else recipe.epochs
    if recipe.network.is_catalog:
        assert init is not None
        recipe = adopt_encoder_network(recipe, init)
    elif epochs == 0 and _names_catalog_model(request.init):
        # It has no flat network to keep, so one is trained first.
        epochs = recipe.epochs
    return TrainingConfig(
        output_path=request.output_path,
        overwrite=request.overwrite,
        recipe=adopt_pretrained_network(recipe, init),
        init=init,
        hierarchy=None,
        epochs=epochs,
        minutes=request.minutes,
        start_time_s=request.start_time_s,
        seed=request.seed,
        device=distributed.select_local_device(choose_device(request.device)),
        threads=resolve_thread_count(request.threads or threads_per_process),
        distributed=distributed,
    )


def _resolve_init(request: TrainingRequest) -> ModelArchive | None:
    dataset = request.dataset
    network = request.recipe.network
    if network.is_catalog and request.init is not None and not is_random_init(request.init):
        return select_base_model(request.init, dataset.classes if dataset else ())
    is_bundled_training_set = is_gtsdb if network.task == "detect" else is_gtsrb
    has_seen_data = dataset is not None and is_bundled_training_set(dataset)
    return resolve_pretrained_model(request.init, request.recipe, has_seen_data)


def _names_catalog_model(init: PathLike | None) -> bool:
    if init is None or is_random_init(init) or str(init).casefold() == "auto":
        return False
    return read_model(init, task=None).manifest.prototypes is not None


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    package_logger = logging.getLogger("signtree")
    previous_level = package_logger.level
    package_logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package_logger.setLevel(previous_level)

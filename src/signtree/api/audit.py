"""`signtree.audit`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from signtree.api.outputs import ReportOutputs, get_dataset_name
from signtree.core.arrays import FloatArray, IntArray
from signtree.core.atomic import validate_output_path
from signtree.core.errors import SigntreeError
from signtree.core.extras import find_missing_modules, require_extra
from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.core.validation import check_seed
from signtree.datasets.audit.results import Audit
from signtree.datasets.audit.run import audit_dataset, list_exclusions
from signtree.datasets.dataset import Dataset
from signtree.datasets.exclusions import write_exclusions
from signtree.datasets.identity import is_gtsrb
from signtree.datasets.source import DatasetSource
from signtree.geometry.crop_filter import MIN_SIDE


def audit(
    data: PathLike,
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    probabilities: PathLike | None = None,
    labels: bool | None = None,
    min_side: int = MIN_SIDE,
    recipe: PathLike = "audit",
    init: PathLike | None = "auto",
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> Audit:
    """Check every split of a dataset for leaks, duplicates, label errors and bad crops.

    Args:
        data: The dataset, in any supported format. It is not changed.
        out: A CSV file to write, listing the samples for `train`'s `exclude`.
        report: An HTML report to write.
        probabilities: A CSV file to write, with the label check's out-of-fold probabilities.
        labels: Whether to run the label check, a 3-fold cross-validation. With None it runs
            if the `train` extra is installed.
        min_side: Crops with a side under this many pixels are reported as `too_small`.
        recipe: The recipe of the label check's networks.
        init: Their initial weights, as in `train`.
        seed: Seeds the folds and the training.
        device: The device to train on, as in `train`.
        threads: The maximum number of cores to use. None uses all.
        overwrite: Whether to replace output files that exist.
        on_progress: Called with a `Progress` as the work advances.

    Returns:
        The statistics and findings.

    Raises:
        SigntreeError: No image can be read, an output file cannot be written, or an extra
            that the options need is missing.
    """
    thread_count = resolve_thread_count(threads)
    outputs = ReportOutputs.validate(report, probabilities, overwrite)
    exclusions_path = None if out is None else validate_output_path(out, (".csv",), overwrite)
    check_seed(seed)
    if labels is False and probabilities is not None:
        raise SigntreeError("--probabilities", "needs the label check", "Drop --no-labels")
    if labels or probabilities is not None:
        require_extra("train", "the label check")

    cross_validate = None
    notes = []
    if labels is not False and find_missing_modules("train"):
        notes.append("Labels were not checked: that needs signtree[train]")
    elif labels is not False:
        cross_validate = partial(
            _cross_validate, recipe, init, seed, device, thread_count, on_progress
        )
    run = audit_dataset(
        DatasetSource(data),
        cross_validate,
        min_side_px=min_side,
        seed=seed,
        threads=thread_count,
        on_progress=on_progress,
        extra_notes=notes,
    )
    dataset = run.dataset
    if run.probabilities is not None:
        outputs.save_probabilities(dataset, run.split_names, run.probabilities, dataset.classes)
    if exclusions_path:
        write_exclusions(exclusions_path, list_exclusions(run.audit.findings), Path(data))
    outputs.save_audit_report(get_dataset_name(data), run.audit, dataset)
    return run.audit


def _cross_validate(
    recipe_name: PathLike,
    init: PathLike | None,
    seed: int,
    device_name: str,
    threads: int,
    on_progress: ProgressCallback,
    dataset: Dataset,
    folds: IntArray,
) -> FloatArray:
    """Connect the audit to `training`, which is a higher layer and imports PyTorch."""
    from signtree.training.classifier.cross_validation import predict_out_of_fold
    from signtree.training.engine.devices import choose_device, limit_torch_threads, seed_torch
    from signtree.training.engine.pretrained import resolve_pretrained_model
    from signtree.training.recipes.loader import load_recipe

    recipe = load_recipe(recipe_name)
    pretrained = resolve_pretrained_model(init, recipe, bundled_has_seen_data=is_gtsrb(dataset))
    with limit_torch_threads(threads), seed_torch(seed):
        device = choose_device(device_name)
        return predict_out_of_fold(
            dataset, folds, recipe, pretrained, seed, device, threads, on_progress
        )

"""`signtree.compare`."""

from __future__ import annotations

from signtree.api.load import load
from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.datasets.source import read_dataset
from signtree.evaluation.comparison import Comparison
from signtree.evaluation.run import compare_models


def compare(
    first: PathLike,
    second: PathLike,
    data: PathLike,
    *,
    class_map: PathLike | None = None,
    threads: int | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Comparison:
    """Test whether one classifier is more accurate than another, on the classes that both have.

    Args:
        first: A model file, or a bundled model's name.
        second: The other model.
        data: The dataset. Of one with splits, the test split is used, or else validation.
        class_map: A CSV file that maps the data's class ids to the models' ids or codes.
        threads: The maximum number of cores to use. None uses all.
        on_progress: Called with a `Progress` as the work advances.

    Returns:
        Both accuracies, the p-value of their difference, and the samples that cause it.

    Raises:
        SigntreeError: A model or the data cannot be read, or their classes do not match.
    """
    models = [load(first, threads=threads), load(second, threads=threads)]
    dataset = read_dataset(data, "test", "validation")
    return compare_models(models, dataset, class_map, resolve_thread_count(threads), on_progress)

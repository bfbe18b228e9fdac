"""`signtree.convert`."""

from __future__ import annotations

from pathlib import Path

from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.datasets.conversion import Converted, convert_dataset
from signtree.datasets.formats.registry import get_writer
from signtree.datasets.source import DatasetSource


def convert(
    data: PathLike,
    out: PathLike,
    format: str,
    *,
    threads: int | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Converted:
    """Write every split of a dataset in another format.

    Args:
        data: The dataset, in any supported format. It is not changed.
        out: A new or empty directory outside `data`.
        format: `"folders"` (one directory of crops per class), `"coco"` or `"yolo"`.
        threads: The maximum number of cores to use. None uses all.
        on_progress: Called with a `Progress` as the work advances.

    Returns:
        What was written, and what could not be.

    Raises:
        SigntreeError: `format` is unknown, `data` cannot be read, or `out` cannot be used.
    """
    write = get_writer(format)
    thread_count = resolve_thread_count(threads)
    return convert_dataset(DatasetSource(data), write, Path(out), thread_count, on_progress)

"""`upscale`: super-resolution of small images."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike, to_path_list
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.inference.upscaler import Upscaler
from signtree.jobs.upscaling import Upscaled, upscale_files
from signtree.models.registry import DEFAULT_UPSCALER


def upscale(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    upscaler: PathLike = DEFAULT_UPSCALER,
    threads: int | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Upscaled:
    """Write a super-resolved PNG copy of each image.

    Args:
        paths: Image files and directories. Subdirectories are reproduced in the output.
        out: A new or empty output directory.
        upscaler: A model trained with `--task upscale`, a bundled name, or an `.onnx` file that
            maps float RGB from 0 to 1, shape (1, 3, height, width), to a larger image.
        threads: The maximum number of threads, or None for all cores.
        on_progress: Receives a `Progress` after each image.

    Returns:
        The files written, and an error message for each image that failed.

    Raises:
        SigntreeError: `upscaler` is unusable, or `out` is not empty or not writable.
    """
    thread_count = resolve_thread_count(threads)
    input_paths = to_path_list(paths)
    return upscale_files(Upscaler(upscaler), input_paths, Path(out), thread_count, on_progress)

"""The upscaling job: writes a super-resolved copy of each image."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from signtree.core.atomic import atomic_directory
from signtree.core.errors import SigntreeError
from signtree.core.parallel import threaded_map
from signtree.core.paths import OutputNameAllocator
from signtree.core.progress import Progress, ProgressCallback
from signtree.inference.upscaler import Upscaler
from signtree.media.discovery import expand_path
from signtree.media.images import read_image, read_upright_size

MAX_INPUT_SIDE_PX = 1024

# An image file and the relative path of its output, or the error from listing a directory.
_WorkItem = tuple[str, Path] | SigntreeError


@dataclass(frozen=True)
class Upscaled:
    """The result of `upscale`.

    Attributes:
        paths: The files written.
        failures: An error message for each image that could not be upscaled.
    """

    paths: tuple[Path, ...]
    failures: tuple[str, ...]


def upscale_files(
    upscaler: Upscaler,
    input_paths: Iterable[str],
    output_directory: Path,
    threads: int,
    on_progress: ProgressCallback,
) -> Upscaled:
    """Upscale the images at or below `input_paths`. The output appears once it is complete."""
    items = list(_iter_work_items(input_paths))
    output_paths = []
    failures = []
    with atomic_directory(output_directory) as temporary_directory:
        process_item = partial(_upscale_item, upscaler, temporary_directory)
        for done_count, result in enumerate(threaded_map(process_item, items, threads), start=1):
            if isinstance(result, SigntreeError):
                failures.append(str(result))
            else:
                output_paths.append(output_directory / result)
            on_progress(Progress("upscaling", done_count / len(items)))
    return Upscaled(tuple(output_paths), tuple(failures))


def _iter_work_items(input_paths: Iterable[str]) -> Iterator[_WorkItem]:
    allocate_name = OutputNameAllocator()
    for input_path in input_paths:
        for result in expand_path(input_path):
            if isinstance(result, SigntreeError):
                yield result
            else:
                yield result, allocate_name(result, input_path, ".png")


def _upscale_item(upscaler: Upscaler, directory: Path, item: _WorkItem) -> Path | SigntreeError:
    """Write one image below `directory`, and return its relative path."""
    if isinstance(item, SigntreeError):
        return item
    path, output_name = item
    try:
        width, height = read_upright_size(path)
        if max(width, height) > MAX_INPUT_SIDE_PX:
            problem = f"is {width}x{height}, over {MAX_INPUT_SIDE_PX} px a side"
            return SigntreeError(path, problem, "Crop it to the sign")
        upscaled = upscaler(read_image(path))
    except SigntreeError as error:
        return error
    output_path = directory / output_name
    output_path.parent.mkdir(parents=True, exist_ok=True)
    upscaled.save(output_path, compress_level=1)
    return output_name

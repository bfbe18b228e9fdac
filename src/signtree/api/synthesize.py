"""`signtree.synthesize`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from signtree.core.atomic import atomic_directory
from signtree.core.errors import SigntreeError
from signtree.core.extras import require_extra
from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.core.validation import check_seed
from signtree.datasets.catalog import read_catalog
from signtree.taxonomy.classes import SignClass
from signtree.training.recipes.loader import load_recipe


@dataclass(frozen=True)
class Synthesized:
    """The result of `synthesize`.

    Attributes:
        path: The data set's directory.
        sheet: The contact sheet, an image with samples of each class.
        classes: The classes.
        pictures: The number of images written.
        failures: A message for each background photo that could not be read.
    """

    path: Path
    sheet: Path
    classes: tuple[SignClass, ...]
    pictures: int
    failures: tuple[str, ...]


def synthesize(
    drawings: PathLike,
    out: PathLike,
    *,
    per_class: int = 200,
    size: int = 64,
    backgrounds: PathLike | None = None,
    recipe: PathLike = "fast",
    seed: int = 0,
    threads: int | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Synthesized:
    """Write a synthetic data set: `train/`, `val/`, `classes.csv` and a contact sheet.

    Args:
        drawings: A directory of SVG or PNG templates, named by class.
        out: A new or empty directory. It is filled atomically.
        per_class: The number of training images per class. `val/` gets a tenth as many.
        size: The images' side, from 16 to 256 pixels.
        backgrounds: A directory of photos to crop backgrounds from. The default is procedural.
        recipe: The built-in recipe or TOML file whose `[synthesis]` table is used.
        seed: The random seed.
        threads: The maximum number of CPU threads, by default all cores.
        on_progress: Receives the progress.

    Returns:
        The paths, the classes, the image count and the unreadable backgrounds.

    Raises:
        SigntreeError: An argument or a template is invalid, `out` is not empty, or the `train`
            extra is not installed.
    """
    output_directory = Path(out)
    thread_count = resolve_thread_count(threads)
    check_seed(seed)
    if per_class < 1:
        raise SigntreeError("per_class", f"is {per_class}", "Give 1 or more")
    if not 16 <= size <= 256:
        raise SigntreeError("size", f"is {size}", "Give 16 to 256")
    require_extra("train", "synthesize")
    config = load_recipe(recipe).synthesis
    background_directory = None if backgrounds is None else Path(backgrounds)
    with atomic_directory(output_directory) as temporary_directory:
        catalog = read_catalog(Path(drawings), (), thread_count)

        from signtree.training.synthesis.dataset_writer import SyntheticDatasetWriter

        writer = SyntheticDatasetWriter(
            catalog, background_directory, config, size, seed, thread_count
        )
        summary = writer.write(temporary_directory, per_class, on_progress)
    return Synthesized(
        path=output_directory,
        sheet=output_directory / summary.contact_sheet_name,
        classes=catalog.classes,
        pictures=summary.image_count,
        failures=tuple(map(str, summary.failures)),
    )

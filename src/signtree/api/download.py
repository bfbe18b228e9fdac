"""`signtree.download`."""

from __future__ import annotations

from pathlib import Path

from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.datasets.download import SOURCES, download_dataset


def download(
    name: str,
    out: PathLike | None = None,
    *,
    mirror: str | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Path:
    """Download a public dataset, verify its checksums and extract it.

    Args:
        name: The dataset: `"gtsrb"`.
        out: The directory to extract into. None means `data/<name>`.
        mirror: Another base URL that serves the same archives.
        on_progress: Called with a `Progress` as the work advances.

    Returns:
        The directory.

    Raises:
        SigntreeError: `name` is unknown, or an archive cannot be fetched or verified.
    """
    key = name.casefold()
    if key not in SOURCES:
        remedy = f"Use one of: {', '.join(SOURCES)}"
        raise SigntreeError("name", f"is {name!r}, which is not a known dataset", remedy)
    directory = Path("data", key) if out is None else Path(out)
    download_dataset(SOURCES[key], mirror, directory, on_progress)
    return directory

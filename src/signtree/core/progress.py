"""Progress events, through which the library reports without printing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """A progress event of a long-running function.

    Attributes:
        stage: The name of the current stage.
        fraction: The completed fraction of that stage, from 0 to 1.
        message: A status line to display permanently, or None.
    """

    stage: str
    fraction: float
    message: str | None = None


ProgressCallback = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """Do nothing. The default `ProgressCallback`."""

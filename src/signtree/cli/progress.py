"""A progress bar with the estimated remaining time, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from signtree.cli.output import escape_control_characters, print_message
from signtree.core.progress import Progress, ProgressCallback

_STEP_COUNT = 1000


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that prints status messages and, on a terminal, updates a progress bar."""
    if not sys.stderr.isatty():
        yield _print_status_message
        return
    import rich.console
    import rich.progress

    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        *rich.progress.Progress.get_default_columns()[1:],
        rich.progress.TextColumn("left"),
    )
    with rich.progress.Progress(
        *columns,
        console=rich.console.Console(stderr=True, soft_wrap=True),
        transient=True,
        # Piped results must stay on standard output.
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=2,
        speed_estimate_period=120,
    ) as bar:
        task_id = bar.add_task("starting", total=None)

        def update_bar(progress: Progress) -> None:
            stage = escape_control_characters(progress.stage)
            completed_steps = _STEP_COUNT * progress.fraction
            if stage != bar.tasks[0].description:
                bar.reset(task_id, total=_STEP_COUNT, completed=int(completed_steps))
            bar.update(task_id, description=stage, completed=completed_steps)
            _print_status_message(progress)

        yield update_bar


def _print_status_message(progress: Progress) -> None:
    if progress.message:
        print_message(progress.message)

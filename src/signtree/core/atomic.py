"""Output path validation, and atomic creation of files and directories."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike


def check_writable(path: Path, overwrite: bool) -> None:
    """Raise `SigntreeError` now if the file `path` could not be written after the work."""
    if path.is_dir():
        raise SigntreeError(path, "is a directory", "Give a file name")
    if os.path.lexists(path) and not overwrite:
        raise SigntreeError(path, "already exists", "Choose another name, or pass --overwrite")
    ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise SigntreeError(path, f"cannot be written under {ancestor}", "Choose another directory")


def validate_output_path(output_path: PathLike, suffixes: Sequence[str], overwrite: bool) -> Path:
    """Return `output_path` as a `Path` if it ends in one of `suffixes` and is writable."""
    path = Path(output_path)
    if path.suffix.lower() not in suffixes:
        raise SigntreeError(path, "has the wrong suffix", f"End it with {' or '.join(suffixes)}")
    check_writable(path, overwrite)
    return path


def validate_new_directory(path: Path, outside: Sequence[PathLike] = ()) -> Path:
    """Return `path` if it is absent or an empty directory, and not below any path in `outside`."""
    remedy = "Give a new or empty directory"
    if os.path.lexists(path) and not path.is_dir():
        raise SigntreeError(path, "already exists", remedy)
    for entry in path.iterdir() if path.is_dir() else ():
        if not _is_abandoned_directory(entry):
            raise SigntreeError(path, f"already exists, and contains {entry.name}", remedy)
    for input_path in outside:
        if path.resolve().is_relative_to(Path(input_path).resolve()):
            problem = f"lies inside the input {input_path}"
            raise SigntreeError(path, problem, "Choose a directory outside it")
    return path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    temporary_path = path.with_name(_format_temporary_name(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with open(temporary_path, "rb+") as file:
                os.fsync(file.fileno())
            os.replace(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise _convert_write_error(path, error) from error


@contextmanager
def atomic_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, which fills the new or empty `path` if the block succeeds."""
    import glob
    import shutil

    validate_new_directory(path)
    temporary_directory = (path if path.exists() else path.parent) / _format_temporary_name(path)
    try:
        # `path` holds only what killed runs left. If it was absent, they wrote beside it.
        siblings = path.parent.glob(f".{glob.escape(path.name)}.*.tmp")
        for entry in filter(_is_abandoned_directory, [*path.glob(".*.tmp"), *siblings]):
            shutil.rmtree(entry, ignore_errors=True)
        temporary_directory.mkdir(parents=True)
        yield temporary_directory
        if path.exists():
            for entry in temporary_directory.iterdir():
                entry.rename(path / entry.name)
        else:
            temporary_directory.rename(path)
    except OSError as error:
        raise _convert_write_error(path, error) from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _format_temporary_name(path: Path) -> str:
    return f".{path.name}.{os.getpid()}.tmp"


def _is_abandoned_directory(path: Path) -> bool:
    """Return whether `path` is the temporary directory of a process that no longer runs."""
    match = re.fullmatch(r"\..*\.(\d{1,9})\.tmp", path.name)
    if not match or not path.is_dir():
        return False
    process_id = int(match[1])
    # In a container, every run has the same id. On Windows, signal 0 is not a harmless probe.
    if process_id == os.getpid() or os.name == "nt":
        return True
    try:
        os.kill(process_id, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _convert_write_error(path: Path, error: OSError) -> SigntreeError:
    problem = f"cannot be written ({error.strerror})"
    return SigntreeError(path, problem, "Free some space or choose another directory")

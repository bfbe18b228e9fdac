"""Path types, natural sort order and collision-free output names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]


def natural_sort_key(text: str) -> str:
    """Return a sort key that puts `2` before `10`."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), text) + f"\0{text}"


def to_path_list(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """Return one path, or an iterable of paths, as a list of strings."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def get_relative_output_path(path: str, input_path: str, suffix: str) -> Path:
    """Return `path` relative to `input_path`, or its name if they are equal, with `suffix`."""
    name = os.path.basename(path) if path == input_path else os.path.relpath(path, input_path)
    return Path(name).with_suffix(suffix)


class OutputNameAllocator:
    """Like `get_relative_output_path`, but numbers the names that collide, ignoring case."""

    def __init__(self) -> None:
        self._use_counts: Counter[str] = Counter()

    def __call__(self, path: str, input_path: str, suffix: str) -> Path:
        base_name = get_relative_output_path(path, input_path, suffix)
        base_key = str(base_name).casefold()
        name = base_name
        while self._use_counts[str(name).casefold()]:
            self._use_counts[base_key] += 1
            name = base_name.with_stem(f"{base_name.stem}-{self._use_counts[base_key]}")
        self._use_counts[str(name).casefold()] += 1
        return name

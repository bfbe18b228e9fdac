"""Pickles a loaded model as the arguments of `load`, since its sessions cannot be pickled."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.inference.classifier import Classifier
from signtree.models.archive import ModelArchive
from signtree.models.registry import list_bundled_models

_MAX_CACHED_MODELS = 4


@dataclass(frozen=True)
class ModelReference:
    """Calling it loads the model, once per process.

    Attributes:
        load: `signtree.load`.
        model: A bundled model's name, or an absolute path.
        options: The other arguments of `load`, as pairs of name and value.
        checksum: The CRC-32 of the model file's contents.
    """

    load: Callable[..., Classifier]
    model: str
    options: tuple[tuple[str, Any], ...]
    checksum: int

    def __call__(self) -> Classifier:
        return _load_cached(self)


def get_portable_source(source: PathLike) -> str:
    """Return a bundled model's name, or else a path that is valid in any working directory."""
    is_bundled = str(source).casefold() in list_bundled_models()
    return str(source) if is_bundled else os.path.abspath(source)


def compute_checksum(archive: ModelArchive) -> int:
    checksum = zlib.crc32(msgspec.json.encode(archive.manifest))
    for content in archive.members.values():
        checksum = zlib.crc32(content, checksum)
    return checksum


@lru_cache(maxsize=_MAX_CACHED_MODELS)
def _load_cached(reference: ModelReference) -> Classifier:
    classifier = reference.load(reference.model, **dict(reference.options))
    if classifier.reference != reference:
        problem = "differs from the model that was pickled"
        raise SigntreeError(reference.model, problem, "Give every process the same file")
    return classifier

"""The dataset formats. A new format is a module in this package and one line in `FORMATS`."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from signtree.core.errors import SigntreeError

if TYPE_CHECKING:
    from signtree.datasets.formats.file_index import FileIndex
    from signtree.datasets.formats.layout import SplitReaders
    from signtree.datasets.formats.writing import WriteJob

DatasetWriter = Callable[["WriteJob"], list[SigntreeError]]


class FormatModule(Protocol):
    """The functions of a format's module."""

    def detect_dataset(self, index: FileIndex) -> bool:
        """Return whether the indexed files are in this format."""

    def read_splits(self, index: FileIndex) -> SplitReaders:
        """Return a reader for each split. If there is none, the next format is tried."""

    def write_splits(self, job: WriteJob) -> list[SigntreeError]:
        """Write the dataset, and return an error per unreadable image. Only if `writable`."""


class DatasetFormat(NamedTuple):
    """A registered format. Its module is imported on demand, to keep start-up short.

    Attributes:
        name: The value of `convert --format`.
        module_name: The module in this package that implements `FormatModule`.
        writable: Whether the module has a `write_splits` function.
        stores_classes: Whether its reader gives names and codes, so no `classes.csv` applies.
    """

    name: str
    module_name: str
    writable: bool = False
    stores_classes: bool = False

    def load_module(self) -> FormatModule:
        return cast("FormatModule", importlib.import_module(f"{__package__}.{self.module_name}"))


# In order of detection. Any directory is an image folder, so that format comes last.
FORMATS = (
    DatasetFormat("inventory", "inventory", stores_classes=True),
    DatasetFormat("mtsd", "mtsd"),
    DatasetFormat("gtsdb", "gtsdb"),
    DatasetFormat("coco", "coco", writable=True),
    DatasetFormat("voc", "voc"),
    DatasetFormat("yolo", "yolo", writable=True),
    DatasetFormat("csv", "csv_table"),
    DatasetFormat("cvat", "cvat"),
    DatasetFormat("labelme", "labelme"),
    DatasetFormat("folders", "image_folder", writable=True),
)


def list_writable_formats() -> list[str]:
    """Return the names that `get_writer` accepts."""
    return sorted(entry.name for entry in FORMATS if entry.writable)


def get_writer(format_name: str) -> DatasetWriter:
    """Return the `write_splits` function of the format called `format_name`."""
    for entry in FORMATS:
        if entry.writable and entry.name == format_name:
            return entry.load_module().write_splits
    remedy = f"Use {', '.join(list_writable_formats())}"
    raise SigntreeError("format", f"is {format_name!r}", remedy)

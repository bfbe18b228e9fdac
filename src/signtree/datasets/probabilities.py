"""Writes the `--probabilities` table: each sample's split, label and class probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from signtree.core.arrays import FloatArray
from signtree.core.csv_escape import escape_cell
from signtree.datasets.dataset import Dataset
from signtree.datasets.tables import open_table_writer
from signtree.taxonomy.classes import SignClass

# The label is headed `actual`: a table with a `label` column would be read as annotations.
_SAMPLE_COLUMNS = ("path", "left", "top", "right", "bottom", "split", "sign", "actual")


def write_probabilities(
    output_path: Path,
    dataset: Dataset,
    split_names: Iterable[str],
    probabilities: FloatArray,
    classes: Sequence[SignClass],
) -> None:
    """Write one row per sample. `probabilities` has shape (len(dataset), len(classes))."""
    with open_table_writer(output_path) as write_row:
        write_row([*_SAMPLE_COLUMNS, *(f"p_{sign_class.id}" for sign_class in classes)])
        for index, (path, split_name) in enumerate(zip(dataset.paths, split_names, strict=True)):
            write_row(
                [
                    escape_cell(path),
                    *(dataset.get_box(index) or [""] * 4),
                    split_name,
                    dataset.track_ids[index],
                    escape_cell(dataset.get_class_id(index)),
                    *(f"{probability:.6g}" for probability in probabilities[index].tolist()),
                ]
            )

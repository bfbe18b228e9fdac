"""Image folders: one directory of crops per class, or crops listed in GTSRB's tables."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

from msgspec import structs

from signtree.core.csv_escape import escape_cell
from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.core.parallel import threaded_map
from signtree.core.progress import Progress
from signtree.datasets.class_table import CLASS_TABLE_NAME, write_classes
from signtree.datasets.crops import group_indices_by_path
from signtree.datasets.dataset import Dataset, Sample
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.formats.gtsrb import find_label_table, read_label_table
from signtree.datasets.formats.layout import SPLIT_ALIASES, SplitName, SplitReaders, is_split_name
from signtree.datasets.formats.writing import WriteJob
from signtree.datasets.tables import open_table_writer
from signtree.media.discovery import find_child, find_files, list_directory, list_subdirectories
from signtree.media.frames import Frame
from signtree.media.metadata_removal import copy_without_metadata
from signtree.taxonomy.classes import SignClass, normalize_class_id

_MAX_WRAPPER_DEPTH = 6
_MAX_DIRECTORY_NAME_LENGTH = 60
# Characters that some file system forbids, and dots that hide a name or that Windows drops.
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|\.$')


def detect_dataset(index: FileIndex) -> bool:
    return index.selected_file is None


def read_splits(index: FileIndex) -> SplitReaders:
    root = _skip_wrapper_directories(index.root)
    readers: SplitReaders = {
        split: partial(_read_split, directory)
        for split, directory in _find_split_directories(root).items()
    }
    return readers or {None: partial(_read_split, root)}


def write_splits(job: WriteJob) -> list[SigntreeError]:
    """Write `<split>/<class>/<track>_<frame>`, the names from which track ids are inferred."""
    dataset = job.dataset
    classes = [
        structs.replace(sign_class, id=_to_directory_name(sign_class.id))
        for sign_class in dataset.classes
    ]
    _check_no_name_collisions(classes)
    crop_paths = _assign_crop_paths(job, classes)
    for directory in {path.parent for path in crop_paths}:
        (job.directory / directory).mkdir(parents=True)

    def write_crops(indices: list[int]) -> SigntreeError | None:
        source_path = dataset.paths[indices[0]]
        try:
            image = dataset.read_image(source_path)
        except SigntreeError as error:
            return error
        for index in indices:
            output_path = job.directory / crop_paths[index]
            if dataset.in_frames:
                Frame(image).crop_sign(dataset.boxes[index]).save(output_path, compress_level=1)
            elif source_path in dataset.image_loaders:
                image.save(output_path, compress_level=1)
            else:
                suffix = copy_without_metadata(source_path, output_path).suffix
                crop_paths[index] = crop_paths[index].with_suffix(suffix)
        return None

    index_groups = list(group_indices_by_path(dataset.paths))
    results = threaded_map(write_crops, index_groups, job.threads)
    errors = []
    with open_table_writer(job.directory / "sources.csv") as write_row:
        write_row(["crop", "source"])
        for indices, error in zip(index_groups, results, strict=True):
            if error:
                errors.append(error)
            else:
                for index in indices:
                    cells = (crop_paths[index].as_posix(), dataset.paths[index])
                    write_row(map(escape_cell, cells))
            job.on_progress(Progress("writing", (indices[-1] + 1) / len(dataset)))
    write_classes(job.directory / CLASS_TABLE_NAME, classes)
    return errors


def _skip_wrapper_directories(directory: Path) -> Path:
    """Descend through the single directories in which archives wrap their contents."""
    for _ in range(_MAX_WRAPPER_DEPTH):
        children = list_subdirectories(directory)
        if len(children) != 1:
            break
        child = children[0]
        has_wrapper_name = child.name.casefold() in ("gtsrb", "images", directory.name.casefold())
        if not has_wrapper_name and not any(
            is_split_name(grandchild.name) for grandchild in list_subdirectories(child)
        ):
            break
        directory = child
    return directory


def _find_split_directories(root: Path) -> dict[SplitName, Path]:
    """Return each split's directory. A `train` directory of unlabelled images is a class."""
    children = list_subdirectories(root)
    split_directories: dict[SplitName, Path] = {}
    for split, aliases in SPLIT_ALIASES.items():
        matches = [
            child for alias in aliases for child in children if child.name.casefold() == alias
        ]
        for child in matches:
            if not list_subdirectories(child) and not find_label_table(child):
                continue
            directory = _skip_wrapper_directories(child)
            if child.name.casefold().startswith("gtsrb"):
                # Each official archive was unpacked into a directory of its own name.
                directory = _find_split_directories(directory).get(split, directory)
            split_directories.setdefault(split, directory)
    return split_directories


def _read_split(directory: Path) -> Dataset:
    table_path = find_label_table(directory)
    if table_path:
        return Dataset.from_samples(directory, *read_label_table(table_path, directory))
    samples = []
    warnings = []
    for class_directory in list_subdirectories(directory):
        class_samples, class_warnings = _read_class_directory(class_directory)
        samples += class_samples
        warnings += class_warnings
        if not class_samples:
            warnings.append(f"{class_directory} holds no images, so it is not a class")
    _, unlabelled_names = list_directory(directory)
    if unlabelled_names:
        names = format_truncated_list(unlabelled_names)
        warnings.append(f"{directory}: left out images that are in no class directory: {names}")
    return Dataset.from_samples(directory, samples, warnings)


def _read_class_directory(directory: Path) -> tuple[list[Sample], list[str]]:
    table_path = find_child(directory, f"GT-{directory.name}.csv")
    if table_path:
        return read_label_table(table_path, directory)
    class_id = normalize_class_id(directory.name)
    return [Sample(path, class_id) for path in find_files(directory)], []


def _assign_crop_paths(job: WriteJob, classes: list[SignClass]) -> list[Path]:
    dataset = job.dataset
    frame_counts: Counter[int] = Counter()
    crop_paths = []
    track_ids = dataset.track_ids.tolist()
    for path, label, track_id in zip(dataset.paths, dataset.labels, track_ids, strict=True):
        suffix = ".png" if dataset.in_frames else os.path.splitext(path)[1].lower()
        file_name = f"{track_id:05d}_{frame_counts[track_id]:05d}{suffix}"
        crop_paths.append(Path(job.split_by_path[path], classes[label].id, file_name))
        frame_counts[track_id] += 1
    return crop_paths


def _to_directory_name(class_id: str) -> str:
    return _UNSAFE_CHARACTERS.sub("_", class_id[:_MAX_DIRECTORY_NAME_LENGTH])


def _check_no_name_collisions(classes: list[SignClass]) -> None:
    """Windows and macOS would put the classes `Stop` and `stop` in one directory."""
    class_by_name: dict[str, SignClass] = {}
    for sign_class in classes:
        other = class_by_name.setdefault(sign_class.id.casefold(), sign_class)
        if other is not sign_class:
            raise SigntreeError(
                f"classes {other.name} and {sign_class.name}",
                f"would share the directory {sign_class.id}",
                "Rename or merge them",
            )

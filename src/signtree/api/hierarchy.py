"""Learning a model's class tree from data, and replacing it with an edited one."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from signtree.core.arrays import ByteArray, FloatArray
from signtree.core.atomic import atomic_write, check_writable
from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.core.extras import require_extra
from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback, ignore_progress
from signtree.core.validation import validate_struct
from signtree.evaluation.held_out import load_held_out_crops
from signtree.hierarchy.learn import Hierarchy, learn_hierarchy
from signtree.hierarchy.settings import Grouping
from signtree.inference.factory import create_classifier
from signtree.models.archive import check_model_path, read_model, write_model
from signtree.models.registry import DEFAULT_MODEL, MODEL_SUFFIX
from signtree.taxonomy.tree import Tree

logger = logging.getLogger(__name__)

_DEFAULT_SETTINGS = Grouping()


def find_hierarchy(
    data: PathLike,
    model: PathLike = DEFAULT_MODEL,
    *,
    settings: Grouping = _DEFAULT_SETTINGS,
    out: PathLike | None = None,
    draw: PathLike | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> Hierarchy:
    """Cluster the classes of a data set by a model's confusions on them.

    Args:
        data: A labelled data set. Its test split is never used. If the model was trained on
            it, only the validation signs are.
        model: A model file, or the name of a bundled model.
        settings: The clustering method and its parameters.
        out: A file for the tree: JSON if its suffix is `.json`, otherwise YAML.
        draw: A `.png`, `.svg` or `.pdf` file for a figure of the tree.
        threads: The maximum number of CPU threads, or None for all cores.
        overwrite: Whether `out` and `draw` may replace existing files.
        on_progress: Receives the progress of reading the images.

    Returns:
        The groups and class distances, for the model's classes that occur in `data`.

    Raises:
        SigntreeError: An input is invalid, `data` has none of the model's classes, or an
            output file cannot be written.
    """
    require_extra("tools", "hierarchy")
    from signtree.taxonomy.tree_file import format_tree

    if out is not None:
        if Path(out).suffix.lower() == MODEL_SUFFIX:
            problem = f"has the model suffix {MODEL_SUFFIX}, but --out is a tree file"
            raise SigntreeError(out, problem, "End the name with .yaml or .json")
        check_writable(Path(out), overwrite)
    if draw is not None:
        from signtree.reports.figures import check_figure_path

        check_figure_path(Path(draw), overwrite)
    settings = validate_struct(settings)
    archive = read_model(model)
    classifier = create_classifier(archive, threads)

    held_out = load_held_out_crops(data, archive, resolve_thread_count(threads), on_progress)
    if absent_ids := [sign.id for sign in classifier.classes if sign not in held_out.classes]:
        listed_ids = format_truncated_list(absent_ids)
        logger.warning(
            "Left out %d classes that are not in the data: %s", len(absent_ids), listed_ids
        )

    def predict_crops(crops: ByteArray) -> FloatArray:
        return classifier.probabilities(crops)[:, held_out.class_indices]

    hierarchy = learn_hierarchy(
        predict_crops, held_out.crops, held_out.labels, held_out.classes, settings
    )
    if out is not None:
        as_json = Path(out).suffix.lower() == ".json"
        text = format_tree(hierarchy.groups, hierarchy.classes, as_json)
        with atomic_write(Path(out)) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    if draw is not None:
        from signtree.reports.tree_figure import draw_tree

        draw_tree(hierarchy.groups, held_out.select_sharpest_crops(), Path(draw))
    return replace(hierarchy, failures=held_out.failures)


def regroup(model: PathLike, tree: PathLike, out: PathLike, *, overwrite: bool = False) -> Tree:
    """Copy a model with another class tree, without training.

    Args:
        model: A model file, or the name of a bundled model.
        tree: A YAML or JSON tree file, as `find_hierarchy` writes it.
        out: The model file to write.
        overwrite: Whether `out` may replace an existing file.

    Returns:
        The new tree.

    Raises:
        SigntreeError: The tree does not list the model's classes, it changes the top-level
            groups of a model with experts, or `out` cannot be written.
    """
    require_extra("tools", "regroup")
    from signtree.taxonomy.tree_file import read_tree

    check_model_path(Path(out), overwrite)
    archive = read_model(model)
    manifest = archive.manifest
    groups = read_tree(Path(tree), manifest.classes)
    has_experts = bool(archive.get_expert_graphs(manifest.precision))
    if has_experts and _list_expert_classes(groups) != _list_expert_classes(manifest.tree):
        raise SigntreeError(
            tree,
            "changes the top-level groups, which this model's experts were trained for",
            "Keep their classes and order, or train again with --hierarchy",
        )
    with atomic_write(Path(out)) as temporary_path:
        write_model(temporary_path, structs.replace(manifest, tree=groups), archive.members)
    return groups


def _list_expert_classes(tree: Tree) -> list[set[str]]:
    """Return the class ids of each top-level group, overlap included."""
    return [{*group.classes, *group.also} for group in tree]

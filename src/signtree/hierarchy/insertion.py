"""Insertion of a new class into an existing tree."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from signtree.core.arrays import FloatArray
from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.taxonomy.classes import SignClass
from signtree.taxonomy.tree import Group, Tree, build_membership_matrix, walk_tree

# The summed similarity that a group must exceed to receive the new class.
_MIN_TOP_LEVEL_SIMILARITY = 0.5
_MIN_SUBGROUP_SIMILARITY = 0.8
_MAX_LISTED_GROUPS = 40


def insert_class(
    tree: Tree,
    classes: Sequence[SignClass],
    sign: SignClass,
    similarities: FloatArray,
    group_name: str | None = None,
) -> Tree:
    """Add a class to the named group, or to the deepest group that it resembles.

    Args:
        tree: The existing groups.
        classes: The existing classes, in the model's order.
        sign: The new class.
        similarities: The mean probability of each of `classes` on images of the new class.
        group_name: The target group. None selects it by `similarities`.

    Returns:
        The extended tree. A class that resembles no group gets a top-level group of its own.

    Raises:
        SigntreeError: No group is named `group_name`.
    """
    existing_names = [group.name for _, group in walk_tree(tree)]
    if group_name is None:
        target_name = _find_similar_group(tree, classes, similarities)
    else:
        target_name = _resolve_group_name(group_name, existing_names)
    if target_name is not None:
        return _append_class(tree, target_name, sign.id)

    new_name = sign.name
    while new_name in existing_names:
        new_name += " (added)"
    return (*tree, Group(new_name, (sign.id,)))


def _find_similar_group(
    tree: Tree, classes: Sequence[SignClass], similarities: FloatArray
) -> str | None:
    """Return the name of the deepest group whose summed similarity exceeds its threshold."""
    name = None
    for depth, group in walk_tree(tree):
        threshold = _MIN_SUBGROUP_SIMILARITY if depth else _MIN_TOP_LEVEL_SIMILARITY
        (class_mask,) = build_membership_matrix([group], classes)
        if similarities[class_mask].sum() > threshold:
            name = group.name
    return name


def _resolve_group_name(group_name: str, existing_names: Sequence[str]) -> str:
    """Return the exact match, or else a match that ignores case and surrounding whitespace."""
    if group_name in existing_names:
        return group_name
    for name in reversed(existing_names):
        if name.casefold() == group_name.strip().casefold():
            return name
    choices = format_truncated_list(existing_names, _MAX_LISTED_GROUPS)
    raise SigntreeError(f"group {group_name}", "is not in the model", f"Use {choices}")


def _append_class(tree: Tree, group_name: str, class_id: str) -> Tree:
    """Append `class_id` to the named group and to all of its ancestors."""
    groups = []
    for group in tree:
        if any(descendant.name == group_name for _, descendant in walk_tree((group,))):
            subgroups = _append_class(group.groups, group_name, class_id)
            class_ids = (*group.classes, class_id)
            groups.append(structs.replace(group, classes=class_ids, groups=subgroups))
        else:
            groups.append(group)
    return tuple(groups)

"""Reads and writes a class tree as an editable YAML or JSON file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import yaml

from signtree.core import yaml_loader
from signtree.core.errors import SigntreeError
from signtree.taxonomy.classes import SignClass, normalize_class_id
from signtree.taxonomy.tree import MAX_DEPTH, Group, Tree, check_tree, get_direct_classes

MAX_BYTES = 1_000_000
# Each level of groups is a list and a mapping; the root mapping and a class list add two.
_MAX_YAML_DEPTH = 2 * MAX_DEPTH + 2
_HEADER = """\
# Groups of signs that look alike. Rename them, move classes between them, or nest them.
# Every class stands in one list of `classes`. `also` lends it to another group's expert.
"""


class _GroupSchema(msgspec.Struct, forbid_unknown_fields=True):
    # An emptied YAML list is parsed as an empty string.
    name: str
    classes: list[str] | str = ""
    also: list[str] | str = ""
    groups: list[_GroupSchema] = []


class _TreeSchema(msgspec.Struct):
    groups: list[_GroupSchema]


def read_tree(path: Path, classes: Sequence[SignClass]) -> Tree:
    """Read a tree file.

    Raises:
        SigntreeError: The file is unreadable or invalid, or does not hold exactly `classes`.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SigntreeError(path, f"is over {MAX_BYTES:,} bytes", "Check that it is a tree")
        content = path.read_bytes()
        _check_yaml_complexity(path, content)
        entries = yaml_loader.load_yaml(content, _TreeSchema).groups
    except OSError as error:
        raise SigntreeError(path, str(error.strerror).lower(), "Check the path") from error
    except yaml_loader.YAML_ERRORS as error:
        problem = f"is not a valid tree ({' '.join(str(error).split())})"
        raise SigntreeError(path, problem, "Start from one that hierarchy --out wrote") from error
    tree = tuple(map(_build_group, entries))
    check_tree(tree, classes, path)
    return tree


def format_tree(tree: Tree, classes: Sequence[SignClass], as_json: bool) -> str:
    """Return the tree as JSON, or as YAML with each class's name in a comment."""
    if as_json:
        document = {"groups": msgspec.to_builtins(tree)}
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    name_by_id = {sign_class.id: sign_class.name for sign_class in classes}
    return _HEADER + "".join(f"{line}\n" for line in _iter_yaml_lines(tree, name_by_id))


def _iter_yaml_lines(tree: Tree, name_by_id: dict[str, str]) -> Iterator[str]:
    yield "groups:"
    for group in tree:
        yield f"  - name: {_quote_yaml(group.name)}"
        for key, class_ids in {"classes": get_direct_classes(group), "also": group.also}.items():
            if class_ids:
                yield f"    {key}:"
            for class_id in class_ids:
                escaped_name = _quote_yaml(name_by_id[class_id])[1:-1]
                yield f"      - {_quote_yaml(class_id)}  # {escaped_name}"
        if group.groups:
            yield from (f"    {line}" for line in _iter_yaml_lines(group.groups, name_by_id))


def _quote_yaml(text: str) -> str:
    return str(yaml.dump(text, default_style='"', allow_unicode=True, width=MAX_BYTES)).strip()


def _check_yaml_complexity(path: Path, content: bytes) -> None:
    """Reject aliases and deep nesting, which make a small file slow to load."""
    depth = 0
    for event in yaml.parse(content, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > _MAX_YAML_DEPTH:
            problem = f"uses YAML aliases or nests more than {MAX_DEPTH} levels of groups"
            raise SigntreeError(path, problem, "Expand the aliases, and nest less deeply")


def _build_group(entry: _GroupSchema) -> Group:
    subgroups = tuple(map(_build_group, entry.groups))
    nested_ids = [class_id for subgroup in subgroups for class_id in subgroup.classes]
    # A parent may list its subgroups' classes again, as the JSON form does.
    nested_id_set = set(nested_ids)
    listed_ids = _parse_class_ids(entry.classes)
    direct_ids = [class_id for class_id in listed_ids if class_id not in nested_id_set]
    return Group(entry.name, (*direct_ids, *nested_ids), _parse_class_ids(entry.also), subgroups)


def _parse_class_ids(value: list[str] | str) -> tuple[str, ...]:
    raw_ids = value.split(",") if isinstance(value, str) else value
    return tuple(normalize_class_id(raw_id) for raw_id in raw_ids if raw_id.strip())

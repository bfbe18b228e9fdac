"""Loads YAML with every scalar as a string, so that `010` and `no` are not converted."""

from __future__ import annotations

from typing import TypeVar

import msgspec
import yaml

T = TypeVar("T")
YAML_ERRORS = (yaml.YAMLError, msgspec.ValidationError, ValueError, OverflowError, RecursionError)


class _StringLoader(yaml.BaseLoader):
    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        # JSON escapes a non-BMP character as a surrogate pair, which PyYAML does not combine.
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16")


def load_yaml(content: str | bytes, schema: type[T]) -> T:
    """Parse `content` as `schema`. Invalid content raises one of `YAML_ERRORS`."""
    return msgspec.convert(yaml.load(content, _StringLoader), schema)

"""Parses a model's stored graphs for editing."""

from __future__ import annotations

import onnx
from google.protobuf.message import DecodeError

from signtree.core.errors import SigntreeError
from signtree.models.archive import ModelArchive
from signtree.models.manifest import GraphEntry


def parse_graph(archive: ModelArchive, entry: GraphEntry) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(archive.members[entry.member])
    except DecodeError as error:
        problem = f"has a damaged graph, {entry.member}"
        raise SigntreeError(archive.path, problem, "Copy or train it again") from error

"""Store the convolution kernels of a model's float graphs as float16, to make its file smaller.

The graphs still compute in float32: ONNX Runtime folds the casts when it loads them.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from signtree.core.atomic import atomic_write
from signtree.models.archive import read_model, write_model
from signtree.models.onnx.parsing import parse_graph


def halve_kernels(model: ModelProto) -> None:
    graph = model.graph
    kernel_names = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    for initializer in graph.initializer:
        if (name := initializer.name) in kernel_names:
            kernel = numpy_helper.to_array(initializer).astype(np.float16)
            initializer.CopyFrom(numpy_helper.from_array(kernel, f"{name}.float16"))
            cast = helper.make_node("Cast", [initializer.name], [name], to=TensorProto.FLOAT)
            graph.node.insert(0, cast)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="replaced by the result")
    path = parser.parse_args().model
    archive = read_model(path)
    members = dict(archive.members)
    for entry in archive.manifest.graphs:
        if entry.precision == "float":
            model = parse_graph(archive, entry)
            halve_kernels(model)
            members[entry.member] = model.SerializeToString()
    with atomic_write(path) as temporary_path:
        write_model(temporary_path, archive.manifest, members)


if __name__ == "__main__":
    main()

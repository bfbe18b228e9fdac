"""Builds ONNX graphs node by node, for new models and for edits of existing ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import ModelProto, TensorProto, ValueInfoProto, compose, helper, numpy_helper

# Pinned low, so that old runtimes load the exported graphs.
OPSET_VERSION = 13
IR_VERSION = 7
GRAPH_NAME = "signtree"


def create_empty_model() -> ModelProto:
    """Return a model without inputs, nodes or outputs, at the pinned opset and IR version."""
    return helper.make_model(
        helper.make_graph([], GRAPH_NAME, [], []),
        opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
        ir_version=IR_VERSION,
        producer_name="signtree",
    )


class GraphBuilder:
    """Appends nodes to a model's graph in place. Tensors are passed and returned by name.

    Args:
        model: The model to extend.
        prefix: Namespace that keeps the new names apart from the graph's existing ones: nodes
            are named `<prefix>.<index>`. Without it they are named `<operator><index>`.
    """

    def __init__(self, model: ModelProto, prefix: str = "") -> None:
        self._model = model
        self._graph = model.graph
        self._prefix = prefix

    def add_input(
        self, name: str, shape: Sequence[int | str], element_type: int = TensorProto.FLOAT
    ) -> str:
        """Declare a graph input and return its name. `shape` excludes the batch dimension."""
        self._graph.input.append(_make_batched_value_info(name, shape, element_type))
        return name

    def add_output(self, name: str, shape: Sequence[int | str]) -> None:
        """Declare the float tensor `name` a graph output. `shape` excludes the batch dimension."""
        self._graph.output.append(_make_batched_value_info(name, shape, TensorProto.FLOAT))

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Append a node and return its output tensor.

        Args:
            operator: The ONNX operator type.
            *inputs: Tensor names, or arrays, which become initializers with their own dtype.
            **attributes: The operator's attributes.
        """
        stem = f"{self._prefix}." if self._prefix else operator.lower()
        name = f"{stem}{len(self._graph.node)}"
        input_names = []
        array_count = 0
        for value in inputs:
            if isinstance(value, str):
                input_names.append(value)
            else:
                input_names.append(self._add_initializer(f"{name}.{array_count}", value))
                array_count += 1
        self._graph.node.append(helper.make_node(operator, input_names, [name], name, **attributes))
        return name

    def add_constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        """Append an initializer and return its tensor."""
        name = f"{self._prefix}.constant{len(self._graph.initializer)}"
        return self._add_initializer(name, np.array(value, dtype=dtype))

    def add_select(self, condition: str, if_true: str, if_false: str) -> str:
        """Append the arithmetic equivalent of `Where` and return its output tensor."""
        true_mask = self.add_node("Cast", condition, to=TensorProto.FLOAT)
        false_mask = self.add_node("Sub", self.add_constant(1), true_mask)
        false_term = self.add_node("Mul", false_mask, if_false)
        true_term = self.add_node("Mul", true_mask, if_true)
        return self.add_node("Add", true_term, false_term)

    def inline_graph(self, submodel: ModelProto, prefix: str, input_tensor: str) -> list[str]:
        """Copy `submodel` in under `prefix`, feed it `input_tensor`, and return its outputs."""
        subgraph = compose.add_prefix(submodel, prefix).graph
        self.bind_output(input_tensor, subgraph.input[0].name)
        self._graph.node.extend(subgraph.node)
        self._graph.initializer.extend(subgraph.initializer)
        return [output.name for output in subgraph.output]

    def rename_last_outputs(self, *names: str) -> str:
        """Set the output names of the last node and return the first."""
        self._graph.node[-1].output[:] = names
        return names[0]

    def detach_output(self, output_name: str) -> str:
        """Rename the tensor `output_name`, to free the name for `bind_output`, and return it."""
        new_name = f"{self._prefix}.{output_name}"
        for node in self._graph.node:
            node.output[:] = [new_name if name == output_name else name for name in node.output]
        return new_name

    def bind_output(self, tensor: str, output_name: str) -> None:
        """Make `tensor` available as `output_name`."""
        self._graph.node.append(helper.make_node("Identity", [tensor], [output_name]))

    def serialize_model(self) -> bytes:
        """Return the model as the content of an `.onnx` file."""
        return bytes(self._model.SerializeToString())

    def _add_initializer(self, name: str, value: NDArray[Any]) -> str:
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name


def _make_batched_value_info(
    name: str, shape: Sequence[int | str], element_type: int
) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, ["count", *shape])

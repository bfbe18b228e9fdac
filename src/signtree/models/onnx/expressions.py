"""NumPy-style expressions and control flow that append nodes to an ONNX graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from signtree.models.onnx.builder import GraphBuilder, create_empty_model

# A dimension is a size, a symbolic name, or None if it is unknown.
Shape = Sequence[int | str | None]
# From this opset on, every reduction takes its axes as an input instead of an attribute.
_AXES_INPUT_OPSET_VERSION = 18


class ExpressionGraph:
    """A model under construction. Nodes go to the innermost subgraph that is being built.

    Args:
        opset_source: A model whose opsets to adopt, so that it can be inlined. Opset 13 or later.
    """

    def __init__(self, opset_source: ModelProto | None = None) -> None:
        self.model = create_empty_model()
        if opset_source is not None:
            self.model.ir_version = max(self.model.ir_version, opset_source.ir_version)
            del self.model.opset_import[:]
            self.model.opset_import.extend(opset_source.opset_import)
        self._builders = [GraphBuilder(self.model, "main")]
        self._scope_indices = itertools.count()

    def add_input(self, name: str, dtype: DTypeLike, shape: Shape | None) -> Tensor:
        self.model.graph.input.append(_make_value_info(name, dtype, shape))
        return Tensor(self, name)

    def add_output(self, name: str, tensor: Tensor, dtype: DTypeLike, shape: Shape | None) -> None:
        self._builders[0].bind_output(tensor.name, name)
        self.model.graph.output.append(_make_value_info(name, dtype, shape))

    def add_node(self, operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
        """Append a node. Python floats become float32 constants, and integers int64."""
        operands = [each.name if isinstance(each, Tensor) else _to_array(each) for each in inputs]
        return Tensor(self, self._builders[-1].add_node(operator, *operands, **attributes))

    def add_constant(self, value: Operand) -> Tensor:
        return self.add_node("Identity", value)

    def concatenate_tensors(self, operands: Sequence[Operand], axis: int = 0) -> Tensor:
        return self.add_node("Concat", *operands, axis=axis)

    def inline_model(self, model: ModelProto, input_tensor: Tensor) -> list[Tensor]:
        """Copy a model with one input into the graph, and return its outputs."""
        prefix = f"{model.graph.name}{next(self._scope_indices)}."
        names = self._builders[-1].inline_graph(model, prefix, input_tensor.name)
        return [Tensor(self, name) for name in names]

    def add_if(
        self, condition: Tensor, build_then: Callable[[], Sequence[Tensor]], *otherwise: Operand
    ) -> list[Tensor]:
        """Return the results of `build_then` if `condition` holds at run time, else `otherwise`."""
        self.add_node(
            "If",
            condition,
            then_branch=self._build_subgraph(build_then, []),
            else_branch=self._build_subgraph(lambda: list(map(self.add_constant, otherwise)), []),
        )
        return self.split_last_outputs(len(otherwise))

    def add_loop(
        self,
        max_count: Operand,
        build_body: Callable[..., Sequence[Tensor]],
        *state: tuple[Operand, DTypeLike, int],
    ) -> list[Tensor]:
        """Append a loop, and return the final state followed by the stacked scan outputs.

        Args:
            max_count: The maximum number of iterations, a scalar.
            build_body: Takes the iteration index and the state. Returns whether to continue, the
                next state, and any scan outputs.
            *state: The initial value, the dtype and the rank of each loop-carried tensor.
        """
        input_types = [(np.int64, 0), (np.bool_, 0), *(entry[1:] for entry in state)]
        body = self._build_subgraph(lambda index, _, *rest: build_body(index, *rest), input_types)
        self.add_node("Loop", max_count, True, *(entry[0] for entry in state), body=body)
        return self.split_last_outputs(len(body.output) - 1)

    def _build_subgraph(
        self, build: Callable[..., Sequence[Tensor]], input_types: Sequence[tuple[DTypeLike, int]]
    ) -> GraphProto:
        model = create_empty_model()
        graph = model.graph
        graph.name = f"scope{next(self._scope_indices)}"
        for index, (dtype, rank) in enumerate(input_types):
            graph.input.append(_make_value_info(f"{graph.name}.input{index}", dtype, [None] * rank))
        self._builders.append(GraphBuilder(model, graph.name))
        for output in build(*(Tensor(self, entry.name) for entry in graph.input)):
            # An output must be produced inside the subgraph.
            graph.output.append(ValueInfoProto(name=self.add_node("Identity", output).name))
        self._builders.pop()
        return graph

    def split_last_outputs(self, count: int) -> list[Tensor]:
        """Give the last node `count` outputs, and return them."""
        stem = f"result{next(self._scope_indices)}"
        names = [f"{stem}.{index}" for index in range(count)]
        self._builders[-1].rename_last_outputs(*names)
        return [Tensor(self, name) for name in names]


def _define_operator(operator: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def apply_operator(tensor: Tensor, other: Operand) -> Tensor:
        operands = (other, tensor) if reflected else (tensor, other)
        return tensor.graph.add_node(operator, *operands)

    return apply_operator


@dataclass(frozen=True, eq=False)
class Tensor:
    """A symbolic tensor. ONNX converts no types: combine a float tensor with `2.0`, not `2`."""

    graph: ExpressionGraph
    name: str

    # Makes NumPy arrays defer to the reflected operators.
    __array_ufunc__ = None
    __add__ = _define_operator("Add")
    __sub__ = _define_operator("Sub")
    __mul__ = _define_operator("Mul")
    __pow__ = _define_operator("Pow")
    __truediv__ = _define_operator("Div")
    __matmul__ = _define_operator("MatMul")
    __radd__ = _define_operator("Add", reflected=True)
    __rsub__ = _define_operator("Sub", reflected=True)
    __rmul__ = _define_operator("Mul", reflected=True)
    __lt__ = _define_operator("Less")
    __le__ = _define_operator("LessOrEqual")
    __gt__ = _define_operator("Greater")
    __ge__ = _define_operator("GreaterOrEqual")
    __and__ = _define_operator("And")
    __or__ = _define_operator("Or")
    equals = _define_operator("Equal")
    maximum = _define_operator("Max")
    minimum = _define_operator("Min")

    def __invert__(self) -> Tensor:
        return self.apply_operator("Not")

    def apply_operator(self, operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
        """Return the result of an operator whose first input is this tensor."""
        return self.graph.add_node(operator, self, *inputs, **attributes)

    def cast_dtype(self, dtype: DTypeLike) -> Tensor:
        return self.apply_operator("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip_values(self, minimum: Operand, maximum: Operand) -> Tensor:
        return self.maximum(minimum).minimum(maximum)

    def is_between(self, minimum: float, maximum: float) -> Tensor:
        return (self >= float(minimum)) & (self <= float(maximum))

    def select_values(self, if_true: Operand, if_false: Operand) -> Tensor:
        return self.apply_operator("Where", if_true, if_false)

    def gather_slices(self, indices: Operand, axis: int = 0) -> Tensor:
        return self.apply_operator("Gather", indices, axis=axis)

    def look_up(self, table: NDArray[Any]) -> Tensor:
        """Return the rows of a constant `table` at the indices in this tensor."""
        return self.graph.add_node("Gather", table, self)

    def pick_columns(self, indices: Tensor) -> Tensor:
        """Return one element of the last axis for each position of the other axes."""
        return self.apply_operator(
            "GatherElements", indices.insert_axis(-1), axis=-1
        ).apply_operator("Squeeze", [-1])

    def replace_rows(self, indices: Tensor, rows: Tensor) -> Tensor:
        return self.apply_operator("ScatterND", indices.insert_axis(1), rows)

    def slice_axis(self, start: int, end: int, axis: int = -1) -> Tensor:
        return self.apply_operator("Slice", [start], [end], [axis])

    def reshape_tensor(self, shape: Operand) -> Tensor:
        return self.apply_operator("Reshape", shape)

    def permute_axes(self, *axes: int) -> Tensor:
        return self.apply_operator("Transpose", perm=axes)

    def insert_axis(self, axis: int) -> Tensor:
        return self.apply_operator("Unsqueeze", [axis])

    def reduce_sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.apply_operator("ReduceSum", [axis], keepdims=keepdims)

    def reduce_max(self, axis: int) -> Tensor:
        return self._reduce_axis("ReduceMax", axis)

    def reduce_min(self, axis: int) -> Tensor:
        return self._reduce_axis("ReduceMin", axis)

    def reduce_product(self, axis: int) -> Tensor:
        return self._reduce_axis("ReduceProd", axis)

    def find_argmax(self, axis: int) -> Tensor:
        return self.apply_operator("ArgMax", axis=axis, keepdims=0)

    def reduce_any(self, axis: int = 0) -> Tensor:
        return self.cast_dtype(np.float32).reduce_sum(axis) > 0.0

    def reduce_all(self, axis: int) -> Tensor:
        return ~(~self).reduce_any(axis)

    def get_size(self, axis: int) -> Tensor:
        return self.apply_operator("Shape").gather_slices(axis)

    def find_nonzero(self) -> Tensor:
        """Return the indices of the true elements of a one-dimensional mask."""
        return self.apply_operator("NonZero").apply_operator("Squeeze", [0])

    def argsort_descending(self) -> Tensor:
        """Return the indices that sort a one-dimensional tensor. Ties keep their order."""
        self.apply_operator("TopK", self.apply_operator("Shape"))
        return self.graph.split_last_outputs(2)[1]

    def _reduce_axis(self, operator: str, axis: int) -> Tensor:
        if get_opset_version(self.graph.model) >= _AXES_INPUT_OPSET_VERSION:
            return self.apply_operator(operator, [axis], keepdims=0)
        return self.apply_operator(operator, axes=[axis], keepdims=0)


Operand = Tensor | NDArray[Any] | float | Sequence[float]


def get_opset_version(model: ModelProto) -> int:
    """Return the version of the standard operator set that `model` imports."""
    return max(int(each.version) for each in model.opset_import if each.domain in ("", "ai.onnx"))


def _to_array(value: NDArray[Any] | float | Sequence[float]) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    return array.astype(np.int64) if array.dtype.kind == "i" else array


def _make_value_info(name: str, dtype: DTypeLike, shape: Shape | None) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)

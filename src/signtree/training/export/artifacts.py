"""What each network contributes to a model file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from signtree.models.manifest import Precision


@dataclass(frozen=True)
class ExportedNetwork:
    """One network of a classifier, ready to be stored.

    Attributes:
        role: The role of its graphs in the manifest.
        graphs: Its serialized ONNX graph for each precision.
        group: The index of the top-level group that it classifies, or None for all classes.
        weights: Its entries in the weights member.
        memory: Its entries in the replay memory member.
    """

    role: str
    graphs: Mapping[Precision, bytes]
    group: int | None = None
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    memory: Mapping[str, Tensor] = field(default_factory=dict)

    def get_member_name(self, precision: Precision) -> str:
        suffix = "" if self.group is None else self.group
        return f"{self.role}{suffix}.{precision}.onnx"

"""`PrototypeHead` as a PyTorch layer, whose prototypes are trainable."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from signtree.core.arrays import BoolArray
from signtree.models.prototypes import Prototypes
from signtree.taxonomy.classes import OUTLIERS
from signtree.training.networks.encoder import pool_class_scores, split_encoder_outputs


class PrototypeLayer(nn.Module):
    """Maps embeddings, each followed by its outlier logits, to the logits of all outputs.

    Args:
        prototypes: The initial prototypes. They keep their length.
        trainable_mask: Which of them may change, by default all.
    """

    columns: Tensor
    lengths: Tensor
    trainable_mask: Tensor

    def __init__(self, prototypes: Prototypes, trainable_mask: BoolArray | None = None) -> None:
        super().__init__()
        self._initial = prototypes
        self.vectors = nn.Parameter(torch.tensor(prototypes.vectors, dtype=torch.float32))
        if trainable_mask is None:
            trainable_mask = np.ones(len(prototypes.labels), dtype=bool)
        columns = np.append(prototypes.labels, prototypes.class_count + np.arange(len(OUTLIERS)))
        self.register_buffer("columns", torch.tensor(columns, dtype=torch.int64))
        # Rounded, so that a unit vector stored as float16 has a length of exactly 1.
        lengths = self.vectors.detach().norm(dim=1, keepdim=True).round(decimals=2)
        self.register_buffer("lengths", lengths)
        self.register_buffer("trainable_mask", torch.tensor(trainable_mask)[:, None])

    def forward(self, inputs: Tensor) -> Tensor:
        embeddings, outlier_logits = inputs.flatten(1).tensor_split([-len(OUTLIERS)], dim=1)
        vectors = torch.where(self.trainable_mask, self.vectors, self.vectors.detach())
        # Near twins differ by less than the precision of bfloat16.
        with torch.autocast(inputs.device.type, enabled=False):
            products = embeddings @ (self.lengths * functional.normalize(vectors)).T
        scores = torch.cat([products, outlier_logits], dim=1)
        return pool_class_scores(scores, self.columns, self._initial.class_count + len(OUTLIERS))

    def get_prototypes(self) -> Prototypes:
        vectors = (self.lengths * functional.normalize(self.vectors.detach())).cpu().numpy()
        return replace(self._initial, vectors=vectors)


class EncoderOutputs(nn.Module):
    """Converts the outputs of an encoder's head to the inputs of a `PrototypeLayer`."""

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.cat(split_encoder_outputs(outputs.float()), dim=1)

"""The detector's loss, which also feeds the hard example mining."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from signtree.inference.proposals import ANCHOR_SIDE_PX, STRIDE
from signtree.training.detector.mining import HardNegativeMiner
from signtree.training.detector.targets import CellTargets
from signtree.training.engine.sampler import SampleOrigins, report_difficulty

_BOX_LOSS_WEIGHT = 0.4
_MAX_BACKGROUND_HEAT = 0.02


@dataclass(frozen=True)
class PatchBatch:
    """A batch of the detector's training patches.

    Attributes:
        inputs: The patches.
        targets: The targets of their cells.
        sprite_alpha: The opacity of the pasted sprites at each pixel.
        origins: The samplers of the patches' tiles, which `compute_loss` updates.
        miner: Receives the false positives, unless it is None.
        background_weight: The weight of the cells outside all signs, relative to the others.
    """

    inputs: Tensor
    targets: CellTargets
    sprite_alpha: Tensor
    origins: SampleOrigins
    miner: HardNegativeMiner | None
    background_weight: float = 1

    def compute_loss(self, outputs: Tensor) -> Tensor:
        """Return the quality focal loss of the heatmap plus the L1 loss of the boxes."""
        targets = self.targets
        scores = outputs[:, 0].sigmoid()
        cross_entropy = functional.binary_cross_entropy_with_logits(
            outputs[:, 0], targets.heatmap, reduction="none"
        )
        focal_weights = (scores - targets.heatmap).square() * targets.weights
        is_background = targets.heatmap <= _MAX_BACKGROUND_HEAT
        focal_weights = focal_weights * (1 + (self.background_weight - 1) * is_background)
        objectness_loss = (cross_entropy * focal_weights).sum()

        errors = (outputs[:, 1:] - targets.boxes).abs()
        sizes_in_cells = targets.boxes[:, 2:].exp() * (ANCHOR_SIDE_PX / STRIDE)
        box_errors = (2 * errors[:, :2] / sizes_in_cells + errors[:, 2:]).sum(dim=1)
        box_loss = (box_errors * targets.box_weights).sum()
        if self.miner:
            difficulty = self.miner.mine_batch(
                self.inputs, outputs.detach(), self._compute_background_mask()
            )
            report_difficulty(self.origins, difficulty)
        positive_mass = targets.heatmap.sum().clamp(min=1)
        return (objectness_loss + _BOX_LOSS_WEIGHT * box_loss) / positive_mass

    def _compute_background_mask(self) -> Tensor:
        """Return the cells that are not adjacent to a sign, an ignored box or a sprite."""
        is_covered = functional.avg_pool2d(self.sprite_alpha, STRIDE) > 0.02
        is_covered |= (self.targets.heatmap > _MAX_BACKGROUND_HEAT) | (self.targets.weights == 0)
        return functional.max_pool2d(is_covered.float(), 3, 1, 1) == 0

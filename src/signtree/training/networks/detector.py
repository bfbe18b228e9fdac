"""The finder: a fully convolutional, class-agnostic detector with an output stride of 8."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from signtree.inference.proposals import PAD_VALUE
from signtree.training.networks.blocks import NamedLayers, Residual, build_conv_block
from signtree.training.networks.registry import register_network
from signtree.training.recipes.schema import NetworkConfig

# Per cell: the objectness logit, the center offset (x, y) and the log size (width, height).
DETECTOR_OUTPUT_COUNT = 5


class ToneCurve(nn.Module):
    """A piecewise linear curve that expands the dark values of backlit signs and of dusk."""

    shadow_gain = 4.0

    def forward(self, images: Tensor) -> Tensor:
        return functional.leaky_relu(images - PAD_VALUE / 255, self.shadow_gain)


@register_network("finder")
def build_detector(config: NetworkConfig, output_count: int) -> NamedLayers:
    """Yield a stride-8 backbone, a residual stride-16 context branch and a 1x1 head."""
    stem_channels, fine_channels, coarse_channels = (width for width, _ in config.layers)
    yield "tone", ToneCurve()
    yield from build_conv_block("0", 3, stem_channels, kernel_size=4, stride=4)
    yield from build_conv_block("1", stem_channels, fine_channels, stride=2)
    yield from build_conv_block("2", fine_channels, fine_channels)
    context_layers = [
        *build_conv_block("3", fine_channels, coarse_channels, stride=2),
        *build_conv_block("4", coarse_channels, coarse_channels),
        *build_conv_block("5", coarse_channels, coarse_channels),
        *build_conv_block("6", coarse_channels, fine_channels, kernel_size=1),
        ("up", nn.Upsample(scale_factor=2)),
    ]
    yield "context", Residual(context_layers)
    yield from build_conv_block("7", fine_channels, fine_channels)
    head = nn.Conv2d(fine_channels, output_count, 1)
    # Nearly every cell is background, so a low objectness prior speeds up convergence.
    nn.init.constant_(head.get_parameter("bias")[:1], -4)
    yield "head", head

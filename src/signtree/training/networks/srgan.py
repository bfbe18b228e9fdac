"""A compact SRGAN (Ledig et al., 2017): the generator and its discriminator."""

from __future__ import annotations

from collections import OrderedDict

from torch import nn

from signtree.training.networks.blocks import NamedLayers, Residual, build_conv_block
from signtree.training.networks.registry import register_network
from signtree.training.recipes.schema import NetworkConfig

SCALE_FACTOR = 4


@register_network("upscaler")
def build_upscaler(config: NetworkConfig, output_count: int) -> NamedLayers:
    """Yield the generator, which predicts a residual to bilinear upsampling.

    It has one residual block, at the low resolution, for each of `config.layers`.
    """
    channels = config.layers[0][0]
    head = nn.Conv2d(channels, output_count * SCALE_FACTOR**2, 3, padding=1)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    blocks = [
        (f"block{index}", _build_residual_block(channels)) for index in range(len(config.layers))
    ]
    body = [
        *build_conv_block("0", 3, channels),
        *blocks,
        ("head", head),
        ("spread", nn.PixelShuffle(SCALE_FACTOR)),
    ]
    shortcut = [("resize", nn.Upsample(scale_factor=SCALE_FACTOR, mode="bilinear"))]
    yield "enlarge", Residual(body, shortcut)


def _build_residual_block(channels: int) -> Residual:
    layers = [
        *build_conv_block("0", channels, channels),
        *build_conv_block("1", channels, channels),
    ]
    # Without the last ReLU, the residual can be negative.
    return Residual(layers[:-1])


def build_discriminator() -> nn.Sequential:
    """Return a PatchGAN discriminator, which outputs one real-or-generated logit per patch."""
    layers: list[tuple[str, nn.Module]] = []
    for index, (in_channels, out_channels) in enumerate([(3, 16), (16, 32), (32, 32)]):
        layers.append((f"conv{index}", nn.Conv2d(in_channels, out_channels, 4, 2, 1)))
        layers.append((f"relu{index}", nn.LeakyReLU(0.2)))
    layers.append(("head", nn.Conv2d(32, 1, 1)))
    return nn.Sequential(OrderedDict(layers))

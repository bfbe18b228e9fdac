"""Building blocks: convolution with batch normalization, and residual connections."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable

from torch import Tensor, nn

NamedLayers = Iterable[tuple[str, nn.Module]]


class Residual(nn.Module):
    """Computes `body(x) + shortcut(x)`. The default shortcut is the identity."""

    def __init__(self, body: NamedLayers, shortcut: NamedLayers = ()) -> None:
        super().__init__()
        self.body = nn.Sequential(OrderedDict(body))
        self.shortcut = nn.Sequential(OrderedDict(shortcut))

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.body(features) + self.shortcut(features)
        return total


def build_conv_block(
    suffix: str, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> NamedLayers:
    """Yield a convolution, batch normalization and a ReLU, with names that end in `suffix`."""
    padding = (kernel_size - stride + 1) // 2
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    yield f"conv{suffix}", conv
    yield f"norm{suffix}", nn.BatchNorm2d(out_channels)
    yield f"relu{suffix}", nn.ReLU(inplace=True)

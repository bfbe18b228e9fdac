"""The ONNX equivalent of each PyTorch layer that the network families use."""

from __future__ import annotations

import copy

import numpy as np
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from signtree.core.arrays import FloatArray
from signtree.models.onnx.builder import GraphBuilder
from signtree.training.networks.blocks import Residual
from signtree.training.networks.convnet import PerImageStandardization
from signtree.training.networks.detector import ToneCurve

_RESIZE_MODES = {"nearest": "nearest", "bilinear": "linear"}


def add_layers(builder: GraphBuilder, tensor: str, network: nn.Sequential) -> str:
    """Apply `network` to `tensor` in the graph, and return the output tensor.

    Input normalization layers are skipped: the caller applies them before the layout conversion.
    """
    for layer in _fold_batch_norms(network):
        tensor = _add_layer(builder, tensor, layer)
    return tensor


def _add_layer(builder: GraphBuilder, tensor: str, layer: nn.Module) -> str:
    match layer:
        case PerImageStandardization() | ToneCurve() | nn.Dropout():
            return tensor
        case nn.Conv2d(bias=Tensor() as bias):
            return builder.add_node(
                "Conv",
                tensor,
                _to_array(layer.weight),
                _to_array(bias),
                kernel_shape=layer.kernel_size,
                strides=layer.stride,
                pads=layer.padding * 2,
            )
        case nn.ReLU():
            return builder.add_node("Relu", tensor)
        case nn.MaxPool2d(kernel_size=2, stride=2):
            return builder.add_node("MaxPool", tensor, kernel_shape=[2, 2], strides=[2, 2])
        case nn.AdaptiveAvgPool2d(output_size=1):
            return builder.add_node("GlobalAveragePool", tensor)
        case nn.Flatten():
            return builder.add_node("Flatten", tensor)
        case nn.Linear():
            weight = _to_array(layer.weight)
            return builder.add_node("Gemm", tensor, weight, _to_array(layer.bias), transB=1)
        case nn.PixelShuffle():
            block_size = layer.upscale_factor
            return builder.add_node("DepthToSpace", tensor, blocksize=block_size, mode="CRD")
        case nn.Upsample(scale_factor=float(factor)):
            roi = np.empty(0, np.float32)
            scales = np.array([1, 1, factor, factor], np.float32)
            return builder.add_node("Resize", tensor, roi, scales, mode=_RESIZE_MODES[layer.mode])
        case Residual():
            body = add_layers(builder, tensor, layer.body)
            shortcut = add_layers(builder, tensor, layer.shortcut)
            return builder.add_node("Add", shortcut, body)
        case _:
            raise TypeError(f"no ONNX equivalent for layer={layer}")


def _to_array(parameter: Tensor) -> FloatArray:
    return np.ascontiguousarray(parameter.detach().numpy())


def _fold_batch_norms(network: nn.Sequential) -> list[nn.Module]:
    """Return CPU copies of the layers, with each batch norm folded into its convolution."""
    layers: list[nn.Module] = []
    for layer in copy.deepcopy(network).cpu().eval():
        if isinstance(layer, nn.BatchNorm2d) and isinstance(layers[-1], nn.Conv2d):
            layers[-1] = fuse_conv_bn_eval(layers[-1], layer)
        else:
            layers.append(layer)
    return layers

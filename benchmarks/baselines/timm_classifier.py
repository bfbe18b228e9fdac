"""Fine-tune an ImageNet-pretrained timm model for a fixed wall time, and export it to ONNX.

The images are cached in memory and augmented per batch, without horizontal flips.
"""

import argparse
import json
import math
import time
from pathlib import Path

# The time budget includes the imports, as signtree's does.
PROCESS_START_S = time.monotonic()

import numpy as np  # noqa: E402
import timm  # noqa: E402
import torch  # noqa: E402
from PIL import Image  # noqa: E402
from torch.nn import functional  # noqa: E402

IMAGE_SIZE_PX = 64
BATCH_SIZE = 128
LEARNING_RATE = 0.003
WARMUP_FRACTION = 0.05
EXPORT_DURATION_S = 3


def sample_symmetric(limit, *shape):
    return (torch.rand(*shape) * 2 - 1) * limit


def apply_random_affine(images):
    count = len(images)
    angle = sample_symmetric(math.radians(12), count)
    scale = sample_symmetric(0.2, count).exp()
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    linear = rotation * scale[:, None, None] + sample_symmetric(0.08, count, 2, 2)
    translation = sample_symmetric(0.15, count, 2, 1)
    matrices = torch.cat([linear, translation], 2)
    grid = functional.affine_grid(matrices, images.shape, align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def augment_batch(crops):
    """Apply affine and colour jitter to all crops, and blur or random erasing to a quarter each."""
    count = len(crops)
    images = apply_random_affine(crops.permute(0, 3, 1, 2) / 255)
    reduced_size_px = int(torch.randint(16, 32, ()))
    downscaled = functional.interpolate(images[::4], reduced_size_px, mode="area")
    images[::4] = functional.interpolate(downscaled, IMAGE_SIZE_PX, mode="bilinear")
    for image in images[1::4]:
        top, left = torch.randint(8, 44, (2,))
        side_px = int(torch.randint(6, 20, ()))
        image[:, top : top + side_px, left : left + side_px] = torch.rand(3, 1, 1)
    log_brightness = sample_symmetric(0.5, count, 1, 1, 1)
    log_white_balance = sample_symmetric(0.12, count, 3, 1, 1)
    gain = (log_brightness + log_white_balance).exp()
    gamma = sample_symmetric(0.4, count, 1, 1, 1).exp()
    return (images.clamp(min=1e-4).log() * gamma).exp().mul(gain).clamp(0, 1)


def read_crop(path):
    image = Image.open(path).convert("RGB")
    return np.asarray(image.resize((IMAGE_SIZE_PX, IMAGE_SIZE_PX), Image.Resampling.BILINEAR))


def train_until(deadline_s, network, crops, labels):
    """Train until `time.monotonic()` reaches `deadline_s`, and return the step count."""
    mean = torch.tensor(network.pretrained_cfg["mean"])[:, None, None]
    std = torch.tensor(network.pretrained_cfg["std"])[:, None, None]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    capabilities = torch.cpu.get_capabilities()
    use_bfloat16 = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    sampling_weights = labels.bincount()[labels] ** -0.5
    start_s = time.monotonic()
    duration_s = max(deadline_s - start_s, 1)
    step_count = 0
    while (progress := (time.monotonic() - start_s) / duration_s) < 1:
        lr_scale = min(progress / WARMUP_FRACTION, 1 - progress)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * lr_scale
        indices = torch.multinomial(sampling_weights, BATCH_SIZE, replacement=True)
        inputs = (augment_batch(crops[indices]) - mean) / std
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            logits = network(inputs.contiguous(memory_format=torch.channels_last))
        functional.cross_entropy(logits.float(), labels[indices], label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
        step_count += 1
    return step_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_name")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("minutes", type=float)
    args = parser.parse_args()
    paths = sorted(args.dataset.glob("train/*/*"))
    class_ids = sorted(directory.name for directory in args.dataset.glob("train/*"))
    labels = torch.tensor([class_ids.index(path.parent.name) for path in paths])
    crops = torch.from_numpy(np.stack([read_crop(path) for path in paths]))
    torch.manual_seed(0)
    network = timm.create_model(args.model_name, pretrained=True, num_classes=len(class_ids))
    network = network.to(memory_format=torch.channels_last)
    deadline_s = PROCESS_START_S + args.minutes * 60 - EXPORT_DURATION_S
    step_count = train_until(deadline_s, network, crops, labels)
    torch.onnx.export(
        network.eval(),
        torch.zeros(2, 3, IMAGE_SIZE_PX, IMAGE_SIZE_PX),
        args.output_directory / "model.onnx",
        input_names=["images"],
        dynamic_axes={"images": {0: "batch"}},
        dynamo=False,
    )
    metadata = {
        "mean": network.pretrained_cfg["mean"],
        "std": network.pretrained_cfg["std"],
        "size": IMAGE_SIZE_PX,
        "class_ids": class_ids,
        "epochs": step_count * BATCH_SIZE / len(paths),
    }
    (args.output_directory / "metadata.json").write_text(json.dumps(metadata))


if __name__ == "__main__":
    main()

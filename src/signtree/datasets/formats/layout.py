"""Split names, and how paths imply them."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from signtree.datasets.dataset import Dataset
from signtree.media.images import IMAGE_SUFFIXES

SplitName = Literal["train", "validation", "test"]
# The key None stands for all of a dataset that has no splits.
SplitReaders = dict[SplitName | None, Callable[[], Dataset]]

SPLIT_ALIASES: dict[SplitName, tuple[str, ...]] = {
    "train": ("final_training", "gtsrb_final_training_images", "train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("final_test", "gtsrb_final_test_images", "test", "testing"),
}


def is_split_name(name: str) -> bool:
    """Return whether a directory's whole name is that of a split."""
    return any(name.casefold() in aliases for aliases in SPLIT_ALIASES.values())


def infer_split(path: Path) -> SplitName | None:
    """Return the first split that a word of `path` names, as in `instances_val2017.json`."""
    # The name of a per-image file is no evidence: `test_12.jpg` may be a training image.
    is_per_image_file = path.suffix.lower() in (*IMAGE_SUFFIXES, ".xml", ".txt")
    for component in path.parts[:-1] if is_per_image_file else path.parts:
        # GTSDB's directories are `TrainIJCNN2013` and `TestIJCNN2013`.
        text = component.casefold().replace("trainval", "train").replace("ijcnn", " ")
        words = re.findall("[a-z]+", text)
        for split, aliases in SPLIT_ALIASES.items():
            if any(word in aliases for word in words):
                return split
    return None

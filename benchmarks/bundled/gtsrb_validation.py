"""Compare candidates for the `gtsrb` model on GTSRB's validation signs, clean and corrupted.

Good models make almost no error on the clean crops, so the total over the corruptions ranks them.
Run it from `benchmarks`, as `python -m bundled.gtsrb_validation`.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from common import print_markdown_table
from comparison.corruptions import CORRUPTIONS, corrupt_dataset

import signtree
from signtree.core.progress import ignore_progress
from signtree.datasets.source import read_dataset
from signtree.datasets.splits import load_split
from signtree.models.archive import read_model
from signtree.training.classifier.photos import get_stored_size
from signtree.training.recipes.loader import get_stored_recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtsrb", type=Path)
    parser.add_argument("models", nargs="+", help="trained with one seed and validation fraction")
    args = parser.parse_args()
    archives = [read_model(name) for name in args.models]
    splits = {
        (get_stored_recipe(archive).validation, archive.manifest.training.seed)
        for archive in archives
    }
    if len(splits) > 1:
        parser.error(f"the models' (validation, seed) differ: {sorted(splits)}")
    size_px = get_stored_size(get_stored_recipe(archives[0]))
    dataset = read_dataset(args.gtsrb, "train")
    split = load_split(dataset, None, size_px, *splits.pop(), 1, ignore_progress)
    validation = split.dataset.select_mask(split.validation_mask)
    true_ids = np.array([sign.id for sign in validation.classes])[validation.labels]

    models = [signtree.load(name) for name in args.models]
    error_counts = {}
    for name, corruption in CORRUPTIONS.items():
        crops = list(corrupt_dataset(validation, corruption))
        error_counts[name] = [
            np.sum(true_ids != [prediction.best_guess for prediction in model.classify(crops)])
            for model in models
        ]
    error_counts["total"] = np.sum(list(error_counts.values()), axis=0).tolist()
    header = [f"errors in {len(validation):,} crops", *(Path(name).stem for name in args.models)]
    rows = [[name, *map(str, counts)] for name, counts in error_counts.items()]
    print_markdown_table([header, *rows])


if __name__ == "__main__":
    main()

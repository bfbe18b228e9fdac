"""Corrupt the labels of 2% of GTSRB's training tracks, and compare `audit` with cleanlab.

Needs `pip install cleanlab`. Half of the corrupted tracks get a class of their own narrowest group.
"""

from __future__ import annotations

import argparse
import csv
from pathlib import Path

import numpy as np
from common import create_progress_printer, create_symlink, print_markdown_table

import signtree
from signtree.datasets.source import read_dataset
from signtree.taxonomy.tree import get_direct_classes, walk_tree

NOISE_RATE = 0.02


def get_similar_classes() -> dict[str, tuple[str, ...]]:
    """Return the members of each class's narrowest group that has more than one class."""
    similar_ids: dict[str, tuple[str, ...]] = {}
    for _, group in walk_tree(signtree.info("gtsrb").tree):
        for members in (group.classes, get_direct_classes(group)):
            if len(members) > 1:
                similar_ids |= dict.fromkeys(members, tuple(members))
    return similar_ids


def link_noisy_dataset(gtsrb: Path, output_directory: Path, seed: int) -> set[str]:
    """Link the images into class directories, and return the names of the mislabelled ones."""
    dataset = read_dataset(gtsrb, "train")
    rng = np.random.default_rng(seed)
    class_ids = [sign_class.id for sign_class in dataset.classes]
    similar_ids = get_similar_classes()
    true_labels = np.array(class_ids, dtype=object)[dataset.labels]
    noisy_labels = true_labels.copy()
    track_ids = np.unique(dataset.track_ids)
    corrupted_ids = rng.choice(track_ids, round(NOISE_RATE * len(track_ids)), replace=False)
    for index, track_id in enumerate(corrupted_ids):
        in_track = dataset.track_ids == track_id
        true_label = true_labels[in_track][0]
        candidates = similar_ids.get(true_label, class_ids) if index % 2 else class_ids
        noisy_labels[in_track] = rng.choice([label for label in candidates if label != true_label])

    mislabelled_names = set()
    for index, path in enumerate(map(Path, dataset.paths)):
        name = f"{dataset.track_ids[index]:05d}_{index:05d}{path.suffix}"
        create_symlink(output_directory / noisy_labels[index] / name, path)
        if noisy_labels[index] != true_labels[index]:
            mislabelled_names.add(name)
    return mislabelled_names


def format_recall_and_precision(flagged: np.ndarray, mislabelled: np.ndarray) -> list[str]:
    true_positives = int(np.sum(flagged & mislabelled))
    totals = (mislabelled.sum(), max(flagged.sum(), 1))
    return [f"{true_positives / total:.1%} ({true_positives:,} of {total:,})" for total in totals]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtsrb", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/label-noise"))
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    from cleanlab.filter import find_label_issues

    dataset_directory = args.out / f"data-{args.seed}"
    probabilities_path = args.out / f"probabilities-{args.seed}.csv"
    mislabelled_names = link_noisy_dataset(args.gtsrb, dataset_directory, args.seed)
    audit = signtree.audit(
        dataset_directory,
        init=None,
        probabilities=probabilities_path,
        overwrite=True,
        on_progress=create_progress_printer("audit"),
    )
    with open(probabilities_path, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = [name for name in rows[0] if name.startswith("p_")]
    probabilities = np.array([[float(row[name]) for name in columns] for row in rows])
    labels = np.array([columns.index(f"p_{row['actual']}") for row in rows])
    track_ids = np.array([int(row["sign"]) for row in rows])
    mislabelled = np.array([Path(row["path"]).name in mislabelled_names for row in rows])
    findings = audit.by_kind.get("wrong_label", [])
    flagged_paths = {path for finding in findings for path in finding.paths}
    flagged = np.array([row["path"] in flagged_paths for row in rows])

    def average_by_track(values: np.ndarray) -> np.ndarray:
        return np.bincount(track_ids, values) / np.bincount(track_ids)

    track_probabilities = np.stack([average_by_track(column) for column in probabilities.T], axis=1)
    track_labels = average_by_track(labels).round().astype(int)
    track_mislabelled = average_by_track(mislabelled) > 0
    results = {
        "audit, per image": (flagged, mislabelled),
        "cleanlab, per image": (find_label_issues(labels, probabilities, n_jobs=1), mislabelled),
        "audit, per sign": (average_by_track(flagged) > 0, track_mislabelled),
        "cleanlab, on each sign's mean probabilities": (
            find_label_issues(track_labels, track_probabilities, n_jobs=1),
            track_mislabelled,
        ),
    }
    table = [["label errors", "recall", "precision"]]
    table += [[name, *format_recall_and_precision(*masks)] for name, masks in results.items()]
    print_markdown_table(table, args.out / f"seed-{args.seed}.md")


if __name__ == "__main__":
    main()

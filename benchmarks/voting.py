"""Compare the error rate of single frames with the tracker's vote, on held-out GTSRB tracks."""

from __future__ import annotations

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import create_progress_printer, print_markdown_table

import signtree
from signtree.media.frames import Frame
from signtree.media.images import read_upright_size
from signtree.tracking.track import Track

CsvRow = dict[str, str]


def train_on_half_of_tracks(gtsrb: Path, epochs: float, probabilities_path: Path) -> None:
    output_directory = probabilities_path.parent
    output_directory.mkdir(parents=True, exist_ok=True)
    recipe_path = output_directory / "half.toml"
    recipe_path.write_text("validation = 0.5\n")
    signtree.train(
        gtsrb,
        output_directory / "half.signtree",
        recipe=recipe_path,
        init=None,
        epochs=epochs,
        probabilities=probabilities_path,
        on_progress=create_progress_printer("voting"),
    )


def read_validation_tracks(probabilities_path: Path) -> list[list[CsvRow]]:
    rows_by_track = defaultdict(list)
    with open(probabilities_path, encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if row["split"] == "validation":
                rows_by_track[row["sign"]].append(row)
    return list(rows_by_track.values())


def evaluate_track(rows: list[CsvRow]) -> tuple[list[bool], bool]:
    """Return whether each frame's prediction is wrong, and whether the track's vote is."""
    columns = [name for name in rows[0] if name.startswith("p_")]
    true_index = columns.index(f"p_{rows[0]['actual']}")
    track = Track(0, 0)
    frame_errors = []
    for frame_index, row in enumerate(rows):
        probabilities = np.array([float(row[name]) for name in columns])
        box = np.array([0, 0, *read_upright_size(row["path"])]) / Frame.CROP_SCALE
        track.add_detection(frame_index, box, 1, probabilities)
        frame_errors.append(bool(probabilities.argmax() != true_index))
    return frame_errors, bool(track.probabilities.argmax() != true_index)


def format_error_rate(errors: list[bool]) -> str:
    return f"{np.mean(errors):.2%} ({sum(errors):,} of {len(errors):,})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtsrb", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/voting"))
    parser.add_argument("--epochs", type=float, default=8)
    args = parser.parse_args()
    probabilities_path = args.out / "probabilities.csv"
    if not probabilities_path.exists():
        train_on_half_of_tracks(args.gtsrb, args.epochs, probabilities_path)
    all_frame_errors = []
    track_errors = []
    for rows in read_validation_tracks(probabilities_path):
        frame_errors, track_error = evaluate_track(rows)
        all_frame_errors += frame_errors
        track_errors.append(track_error)
    table = [
        ["", "error rate"],
        ["single frames", format_error_rate(all_frame_errors)],
        ["voted tracks", format_error_rate(track_errors)],
    ]
    print_markdown_table(table, args.out / "voting.md")


if __name__ == "__main__":
    main()

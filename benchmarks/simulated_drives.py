"""Survey seeded, simulated drives, and compare the exported records with the true signs.

The footage and inventories stay in `--out`, so that an interrupted run resumes. Delete the
inventories after a change to the survey.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import Table, print_markdown_table
from simulator.drive import TRAIT_PROBABILITIES, generate_drive
from simulator.lens import EQUIRECTANGULAR, FISHEYE, Lens
from simulator.scoring import DriveScore, survey_drive

_LENSES = {"pinhole": Lens(size=(1280, 720)), "fisheye": FISHEYE, "360": EQUIRECTANGULAR}


def summarize_scores(name: str, scores: list[DriveScore]) -> list[str]:
    record_counts = np.concatenate([score.record_counts for score in scores])
    errors_m = np.concatenate([score.errors_m for score in scores])
    uncertainties_m = np.concatenate([score.uncertainties_m for score in scores])
    has_position = np.isfinite(errors_m)
    errors_m = errors_m[has_position]
    uncertainties_m = uncertainties_m[has_position]
    return [
        name,
        str(len(scores)),
        str(len(record_counts)),
        f"{np.mean(record_counts == 1):.1%}",
        str(np.sum(record_counts > 1)),
        str(np.sum(record_counts == 0)),
        str(sum(score.withheld_count for score in scores)),
        str(sum(score.false_record_count for score in scores)),
        f"{np.median(errors_m):.1f} m",
        f"{np.mean(errors_m < 5):.1%}",
        f"{np.median(uncertainties_m):.1f} m",
        f"{np.mean(errors_m < 2 * uncertainties_m):.1%}",
    ]


def benchmark_drives(seeds: range, output_directory: Path) -> Table:
    drives = [generate_drive(seed) for seed in seeds]
    scores = []
    for drive in drives:
        scores.append(survey_drive(drive, output_directory / str(drive.seed)))
        print(f"seed {drive.seed}: {scores[-1].format_details()}", file=sys.stderr)
    table = [
        [
            "drives",
            "count",
            "signs",
            "exactly one record",
            "several",
            "none",
            "of which `export` reports",
            "false records",
            "median error",
            "within 5 m",
            "median stated uncertainty",
            "within twice it",
        ],
        summarize_scores("all", scores),
    ]
    for trait in TRAIT_PROBABILITIES:
        selected = [
            score for score, drive in zip(scores, drives, strict=True) if trait in drive.traits
        ]
        if selected:
            table.append(summarize_scores(trait.replace("_", " "), selected))
    return table


def benchmark_lenses(seed: int, output_directory: Path) -> Table:
    """Survey one drive through each lens, and compare its records with the pinhole's."""
    drive = generate_drive(seed, {"turn", "stop"})
    scores = {
        name: survey_drive(replace(drive, lens=lens), output_directory / f"{seed}-{name}")
        for name, lens in _LENSES.items()
    }
    table = [
        ["lens", "signs", "exactly one record", "false records", "furthest from the pinhole's"]
    ]
    for name, score in scores.items():
        distances_m = np.linalg.norm(score.points_m - scores["pinhole"].points_m, axis=1)
        counts = len(distances_m), np.sum(score.record_counts == 1), score.false_record_count
        table.append([name, *map(str, counts), f"{np.nanmax(distances_m):.1f} m"])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument(
        "--tables", nargs="+", choices=["drives", "lenses"], default=["drives", "lenses"]
    )
    parser.add_argument("--out", type=Path, default=Path("runs/simulated-drives"))
    args = parser.parse_args()
    if "drives" in args.tables:
        seeds = range(args.first_seed, args.first_seed + args.count)
        print_markdown_table(benchmark_drives(seeds, args.out))
    if "lenses" in args.tables:
        print_markdown_table(benchmark_lenses(args.first_seed, args.out))


if __name__ == "__main__":
    main()

"""Write the templates that the `gtsrb` model trains on, into `known/` and `unknown/`.

Number signs in other typefaces are added to Germany's official templates, because a model trained
on Germany's 6 alone classifies other countries' 6 as an 8.
"""

from __future__ import annotations

import argparse
import csv
import shutil
from pathlib import Path

import numpy as np
from text_rendering import TYPEFACES, render_number_sign, render_text_mask

CLASS_IDS_BY_SPEED = {"20": 0, "30": 1, "50": 2, "60": 3, "70": 4, "80": 5, "100": 7, "120": 8}
UNKNOWN_VALUES = ("10", "15", "25", "40", "90", "110", "130", "3,5t", "7,5t", "2,5t", "3m", "2m")
# Mirror images of GTSRB's signs, which must not be trained as unknown signs.
MIRRORED_NUMBERS = ("133-20", "136-20", "138-20", "142-20")
# Of each long series of near-identical signs or road devices, only the representatives are used.
SERIES_PREFIXES = "108- 110- 15 162 223. 229- 283- 286- 315- 365- 600 605 62"
SERIES_REPRESENTATIVES = (
    "108-10 110-12 151 223.1-50 283-10 283-30 286-20 315-55 315-60 365-51 365-52 600-30 605-10 "
    "605-20 625-10 625-20 626-10"
)


def is_unknown_sign(row: dict[str, str]) -> bool:
    number = row["number"]
    if row["gtsrb_class"] or number in MIRRORED_NUMBERS:
        return False
    is_in_series = number.startswith(tuple(SERIES_PREFIXES.split()))
    return not is_in_series or number in SERIES_REPRESENTATIVES.split()


def write_typeface_variants(known_directory: Path, unknown_directory: Path) -> None:
    rng = np.random.default_rng(0)

    def write_sign(text: str, typeface: str | None, path: Path) -> None:
        render_number_sign(render_text_mask(text, typeface, rng), len(text) > 2, rng).save(path)

    for text, class_id in CLASS_IDS_BY_SPEED.items():
        class_directory = known_directory / str(class_id)
        class_directory.mkdir()
        for index, typeface in enumerate(TYPEFACES * 4):
            write_sign(text, typeface, class_directory / f"{index}.png")
    for text in UNKNOWN_VALUES:
        for index, typeface in enumerate(TYPEFACES):
            write_sign(text, typeface, unknown_directory / f"number-{text}-{index}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", type=Path, help="holds gtsrb/, de/ and de.csv")
    parser.add_argument("out", type=Path)
    parser.add_argument("--official-only", action="store_true", help="add no other typefaces")
    args = parser.parse_args()
    known_directory = args.out / "known"
    unknown_directory = args.out / "unknown"
    shutil.copytree(args.templates / "gtsrb", known_directory, copy_function=shutil.copyfile)
    known_directory.chmod(0o755)
    unknown_directory.mkdir()
    for row in csv.DictReader((args.templates / "de.csv").read_text("utf-8").splitlines()):
        if is_unknown_sign(row):
            name = f"{row['number']}.svg"
            shutil.copyfile(args.templates / "de" / name, unknown_directory / name)
    if not args.official_only:
        write_typeface_variants(known_directory, unknown_directory)


if __name__ == "__main__":
    main()

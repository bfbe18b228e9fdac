"""Writes the bundled encoder, a model for each bundled country, and `world`.

    python benchmarks/bundled/build_countries.py CATALOGS ENCODER --photos SHARD ...

CATALOGS is the output of `country_templates.py`. A country's file refers to the bundled encoder by
its checksums, so every file is written again whenever the encoder changes.
"""

import argparse
import logging
import shutil
from pathlib import Path

import msgspec
from photo_prototypes import add_photo_prototypes, learn_board_prototypes
from typeface_prototypes import add_typeface_prototypes
from world_catalog import build_world_catalog, pool_boards

from signtree.catalogs.backing_boards import add_board_prototypes
from signtree.catalogs.building import build_catalog
from signtree.core.parallel import resolve_thread_count
from signtree.models.archive import read_model, write_model
from signtree.models.prototypes import read_prototypes, replace_prototypes
from signtree.models.registry import (
    BUNDLED_COUNTRIES,
    DEFAULT_ENCODER,
    WORLD_MODEL,
    resolve_model_path,
)
from signtree.taxonomy.sign_types import SPEED_UNITS
from signtree.training.encoder.corpus import CorpusShard

MAX_FILE_BYTES = 300_000
RECTANGULAR_LIMIT_COUNTRIES = {"au", "ca", "us"}


def drop_outlier_prototypes(archive):
    prototypes = read_prototypes(archive)
    is_class = prototypes.labels < prototypes.class_count
    return replace_prototypes(archive, prototypes.select_mask(is_class))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("catalogs", type=Path, help="a directory of templates for each country")
    parser.add_argument("encoder", type=Path, help="a model trained with --task embed")
    parser.add_argument(
        "--photos", type=Path, nargs="+", default=[], help="corpus shards to add prototypes from"
    )
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    logging.basicConfig(format="warning: %(message)s")

    encoder = read_model(args.encoder, "embed")
    threads = resolve_thread_count(args.threads)
    catalogs = {
        country: build_catalog(args.catalogs / country, encoder, threads)
        for country in BUNDLED_COUNTRIES
    }
    # The boards' prototypes are added again at the end, since they depend on all the others.
    archives = {name: drop_outlier_prototypes(each.archive) for name, each in catalogs.items()}
    shards = [msgspec.msgpack.decode(path.read_bytes(), type=CorpusShard) for path in args.photos]
    non_signs = [image for shard in shards for image in shard.non_signs[::2]]
    shards_by_country = {
        country: [shard for shard in shards if shard.catalog == country]
        for country in {shard.catalog for shard in shards if shard.photos}
    }
    for country, country_shards in shards_by_country.items():
        archives[country] = add_photo_prototypes(
            archives[country], country_shards, non_signs, threads
        )
    archives[WORLD_MODEL] = build_world_catalog(list(catalogs.values()), encoder)
    for name in archives.keys() - RECTANGULAR_LIMIT_COUNTRIES:
        # In `world`, a red ring stays a limit in km/h.
        units = ("km/h",) if name == WORLD_MODEL else SPEED_UNITS
        archives[name] = add_typeface_prototypes(archives[name], units)
    boards = {country: catalog.boards for country, catalog in catalogs.items()}
    boards[WORLD_MODEL] = pool_boards(catalogs.values(), archives[WORLD_MODEL].manifest.classes)
    for name, archive in archives.items():
        prototypes = add_board_prototypes(read_prototypes(archive), boards[name])
        archives[name] = replace_prototypes(archive, prototypes)
    for country, country_shards in shards_by_country.items():
        archives[country] = learn_board_prototypes(
            archives[country], country_shards, boards[country], threads
        )

    encoder_path = resolve_model_path(DEFAULT_ENCODER)
    if args.encoder.resolve() != encoder_path.resolve():
        shutil.copyfile(args.encoder, encoder_path)
    oversized_names = []
    for name, archive in archives.items():
        path = resolve_model_path(name)
        manifest = archive.manifest
        write_model(path, manifest, archive.members, shared_encoder=DEFAULT_ENCODER)
        size = path.stat().st_size
        prototype_count = sum(manifest.prototypes.counts)
        print(
            f"{name}: {len(manifest.classes)} classes, {prototype_count} prototypes, {size:,} bytes"
        )
        if size > MAX_FILE_BYTES:
            oversized_names.append(name)
    if oversized_names:
        raise SystemExit(f"over {MAX_FILE_BYTES:,} bytes: {', '.join(oversized_names)}")


if __name__ == "__main__":
    main()

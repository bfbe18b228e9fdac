"""Builds a catalog model from an encoder and a directory of templates."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from signtree.catalogs.backing_boards import (
    EmbeddedBoards,
    add_board_prototypes,
    embed_backing_boards,
)
from signtree.catalogs.encoder import Encoder
from signtree.catalogs.similarity import derive_tree, find_ambiguous_pairs
from signtree.catalogs.vectors import normalize_rows, select_distinct_indices
from signtree.core.arrays import FloatArray, IntArray
from signtree.core.errors import format_truncated_list
from signtree.datasets.catalog import read_ordered_catalog
from signtree.models.archive import ModelArchive
from signtree.models.manifest import GraphMetrics
from signtree.models.prototypes import Prototypes, replace_prototypes
from signtree.taxonomy.classes import SignClass
from signtree.taxonomy.tree import Tree, build_tree_from_paths

logger = logging.getLogger(__name__)

_MAX_LISTED_PAIRS = 20


@dataclass(frozen=True)
class BuiltCatalog:
    """The result of `build_catalog`.

    Attributes:
        archive: The model, not yet written.
        ambiguous_pairs: The ids of the pairs of classes that the encoder cannot tell apart.
        embeddings: The embedding of each template.
        labels: Each template's class index.
        boards: The templates on backing boards, from which the unknown-sign prototypes come.
    """

    archive: ModelArchive
    ambiguous_pairs: tuple[tuple[str, str], ...]
    embeddings: FloatArray
    labels: IntArray
    boards: EmbeddedBoards | None


def build_catalog(directory: Path, encoder: ModelArchive, threads: int) -> BuiltCatalog:
    """Embed the templates below `directory`, and log a warning about ambiguous classes."""
    catalog = read_ordered_catalog(directory, threads)
    for warning in catalog.warnings:
        logger.warning("%s", warning)
    classes = catalog.classes
    network = Encoder(encoder, threads)
    embeddings = network.embed_templates(catalog.templates)
    indices = select_distinct_indices(embeddings, catalog.labels)
    vectors = normalize_rows(embeddings[indices])
    prototypes = Prototypes(vectors, catalog.labels[indices], len(classes))

    pairs = tuple(
        (classes[first].id, classes[second].id)
        for first, second in find_ambiguous_pairs(prototypes, embeddings, catalog.labels)
    )
    if pairs:
        logger.warning(
            "%s: the encoder cannot tell these classes apart, so their signs will often get no "
            "label: %s. Remove one of each pair, or put both in one subdirectory.",
            directory,
            format_truncated_list(map(" and ".join, pairs), _MAX_LISTED_PAIRS),
        )
    if catalog.group_paths:
        tree = build_tree_from_paths(classes, catalog.group_paths)
    else:
        tree = derive_tree(prototypes, classes)
    boards = embed_backing_boards(network, catalog.templates, catalog.labels)
    prototypes = add_board_prototypes(prototypes, boards)
    counts = {"drawings": len(embeddings)}
    archive = assemble_catalog_model(encoder, classes, tree, prototypes, counts)
    return BuiltCatalog(archive, pairs, embeddings, catalog.labels, boards)


def assemble_catalog_model(
    encoder: ModelArchive,
    classes: Sequence[SignClass],
    tree: Tree,
    prototypes: Prototypes,
    counts: Mapping[str, int],
) -> ModelArchive:
    """Return a classifier with the graphs, thresholds and training recipe of `encoder`.

    The encoder's validation metrics are left out, because they are not for these classes.
    `counts` becomes the manifest's `training.data`.
    """
    archive = replace_prototypes(encoder, prototypes)
    manifest = archive.manifest
    graph_metrics = {
        precision: GraphMetrics(None, None, metrics.crops_per_second)
        for precision, metrics in manifest.metrics.graphs.items()
    }
    manifest = structs.replace(
        manifest,
        task="classify",
        classes=tuple(classes),
        tree=tree,
        training=structs.replace(manifest.training, data=dict(counts), data_fingerprint=""),
        metrics=structs.replace(manifest.metrics, graphs=graph_metrics, history=()),
    )
    return ModelArchive(archive.path, manifest, archive.members)

"""Pools the countries' catalogs into `world`, whose classes are sign types and have no codes."""

import numpy as np

from signtree.catalogs.backing_boards import EmbeddedBoards
from signtree.catalogs.building import assemble_catalog_model
from signtree.catalogs.vectors import normalize_rows
from signtree.inference.prototype_head import PrototypeHead
from signtree.models.prototypes import Prototypes
from signtree.taxonomy.classes import OUTLIERS, SignClass
from signtree.taxonomy.sign_types import SIGN_TYPES, SPEED_UNITS
from signtree.taxonomy.tree import build_tree_from_paths
from signtree.training.networks.encoder import OUTLIER_COSINES

# At 256 bytes each, these keep the file under 300 KB.
MAX_PROTOTYPES = 1050
# Templates of different countries that are this similar look the same to the encoder.
SAME_APPEARANCE_COSINE = 0.93
# A sign without a type needs a prototype only if it would give a class this much probability.
MAX_UNTYPED_CONFIDENCE = 0.01
UNIT_SUFFIXES = {"km/h": "kmh", "%": "percent"}


def build_world_catalog(catalogs, encoder):
    """Return the `world` model for the countries' `BuiltCatalog`s."""
    signs = [
        to_world_class(catalog.archive.manifest.classes[label])
        for catalog in catalogs
        for label in catalog.labels
    ]
    embeddings = np.concatenate([catalog.embeddings for catalog in catalogs])
    countries = np.repeat(np.arange(len(catalogs)), [len(each.labels) for each in catalogs])
    ids = np.array([sign.id if sign else "" for sign in signs])
    keep_mask = compute_majority_mask(normalize_rows(embeddings), signs, countries)

    class_by_id = {
        signs[index].id: signs[index] for index in np.flatnonzero(keep_mask & (ids != ""))
    }
    classes = sorted(
        class_by_id.values(),
        key=lambda sign: (SIGN_TYPES.index(sign.sign_type), sign.unit or "", sign.value or 0),
    )
    label_by_id = {sign.id: index for index, sign in enumerate(classes)}
    unknown_label = len(classes) + OUTLIERS.index("unknown_sign")
    labels = np.array([label_by_id.get(class_id, unknown_label) for class_id in ids[keep_mask]])
    for min_cosine in np.arange(0.98, 0, -0.005):
        prototypes = pool_prototypes(embeddings[keep_mask], labels, len(classes), min_cosine)
        if len(prototypes.labels) <= MAX_PROTOTYPES:
            break
    group_paths = {sign.id: [sign.sign_type.replace("_", " ")] for sign in classes}
    tree = build_tree_from_paths(classes, group_paths)
    counts = {"drawings": len(labels), "countries": len(catalogs)}
    return assemble_catalog_model(encoder, classes, tree, prototypes, counts)


def pool_boards(catalogs, world_classes):
    """Return all countries' boards. A sign without a class in `world` gets the unknown label."""
    label_by_id = {sign.id: index for index, sign in enumerate(world_classes)}
    unknown_label = len(world_classes) + OUTLIERS.index("unknown_sign")
    subsets = []
    for catalog in catalogs:
        signs = map(to_world_class, catalog.archive.manifest.classes)
        labels = np.array([label_by_id.get(sign and sign.id, unknown_label) for sign in signs])
        subsets.append(catalog.boards._replace(labels=labels[catalog.boards.labels]))
    return EmbeddedBoards(*map(np.concatenate, zip(*subsets, strict=True)))


def to_world_class(sign):
    """Return the country-neutral class of `sign`, or None if it has no sign type."""
    if sign.sign_type is None:
        return None
    value = sign.value if sign.unit in SPEED_UNITS else None
    number = None if value is None else f"{value:g}"
    unit_suffix = UNIT_SUFFIXES.get(sign.unit, sign.unit)
    name = sign.sign_type.replace("_", " ").capitalize().replace("u turn", "U-turn")
    if sign.unit:
        name += f" {number} {sign.unit}" if number else f" ({sign.unit})"
    return SignClass(
        id="-".join(filter(None, [sign.sign_type, number, unit_suffix])),
        name=name,
        speed_limit=sign.speed_limit,
        sign_type=sign.sign_type,
        value=value,
        unit=sign.unit,
    )


def compute_majority_mask(directions, signs, countries):
    """Drop each template whose appearance has another meaning in more countries.

    A number in a red ring is thus in km/h, although it is in mph in Britain.
    """
    # Another number is never another meaning of the same template, however similar it looks.
    meanings = np.array([f"{sign.sign_type} {sign.unit}" if sign else "" for sign in signs])
    keep_mask = np.ones(len(signs), dtype=bool)
    for index, direction in enumerate(directions):
        neighbor_mask = directions @ direction > SAME_APPEARANCE_COSINE
        voters_by_meaning = {
            meaning: set(countries[neighbor_mask & (meanings == meaning)])
            for meaning in set(meanings[neighbor_mask])
        }
        own_count = len(voters_by_meaning[meanings[index]])
        # A similar sign of the same country is another sign, not another meaning.
        keep_mask[index] = not any(
            len(voters) > own_count and countries[index] not in voters
            for voters in voters_by_meaning.values()
        )
    return keep_mask


def pool_prototypes(embeddings, labels, class_count, min_cosine):
    """Return each class's cluster centroids, and those of the untyped signs that need one."""
    vector_sets = [
        cluster_greedily(embeddings[labels == label], min_cosine) for label in range(class_count)
    ]
    vectors = np.concatenate(vector_sets)
    vector_labels = np.repeat(np.arange(class_count), list(map(len, vector_sets)))
    untyped = embeddings[labels >= class_count]
    # Without the encoder's outlier logits, every untyped sign would go to some class.
    outlier_logits = np.linalg.norm(untyped, axis=1, keepdims=True) * np.float32(OUTLIER_COSINES)
    head = PrototypeHead(Prototypes(vectors, vector_labels, class_count))
    probabilities = head(untyped, outlier_logits)
    is_attracted = probabilities[:, :class_count].max(axis=1) > MAX_UNTYPED_CONFIDENCE
    unknown_vectors = cluster_greedily(untyped[is_attracted], min_cosine)
    return Prototypes(
        np.concatenate([vectors, unknown_vectors]),
        np.append(vector_labels, np.full(len(unknown_vectors), labels.max())),
        class_count,
    )


def cluster_greedily(embeddings, min_cosine):
    """Repeatedly replace the largest neighborhood within `min_cosine` by its centroid."""
    directions = normalize_rows(embeddings)
    is_neighbor = directions @ directions.T >= min_cosine
    neighbor_counts = is_neighbor.sum(axis=1)
    remaining_mask = np.ones(len(directions), dtype=bool)
    centroids = [directions[:0]]
    while remaining_mask.any():
        member_mask = is_neighbor[neighbor_counts.argmax()] & remaining_mask
        centroids.append(directions[member_mask].sum(axis=0, keepdims=True))
        neighbor_counts -= is_neighbor[member_mask].sum(axis=0)
        remaining_mask &= ~member_mask
    return normalize_rows(np.concatenate(centroids))

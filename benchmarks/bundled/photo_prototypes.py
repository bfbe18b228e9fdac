"""Adds prototypes from the corpus's training photos to a country's catalog."""

import io
from collections import defaultdict
from dataclasses import replace

import numpy as np
from msgspec import structs
from PIL import Image

from signtree.catalogs.augmentation import augment_crops
from signtree.catalogs.backing_boards import EmbeddedBoards, compute_rival_mask
from signtree.catalogs.encoder import Encoder
from signtree.catalogs.similarity import compute_class_logits
from signtree.catalogs.vectors import cluster_embeddings, normalize_rows
from signtree.datasets.splits import subsample_evenly
from signtree.inference.prototype_head import PrototypeHead
from signtree.media.images import read_image
from signtree.media.preprocessing import resize_square
from signtree.models.prototypes import Prototypes, read_prototypes, replace_prototypes
from signtree.taxonomy.classes import OUTLIERS
from signtree.training.catalog.prototype_learning import learn_prototypes
from signtree.training.catalog.samples import EmbeddedSamples
from signtree.training.encoder.corpus import PhotoRecord

MAX_PHOTOS_PER_LABEL = 200
MAX_PROTOTYPES_PER_CLASS = 3
MIN_CLUSTER_SIZE = 8
MIN_CLASS_SIZE = 3
AUGMENTED_COPIES_PER_BOARD = 8


def add_photo_prototypes(archive, shards, non_signs, threads):
    """Return `archive` with prototypes learned from the photos, if that improves validation."""
    photos = embed_training_photos(archive, shards, threads)
    labels = photos.labels
    original = read_prototypes(archive)
    vector_sets = [original.vectors]
    label_sets = [original.labels]
    for label in np.flatnonzero(np.bincount(labels) >= MIN_CLASS_SIZE):
        members = photos.embeddings[labels == label]
        vector_sets.append(cluster_embeddings(members, MAX_PROTOTYPES_PER_CLASS, MIN_CLUSTER_SIZE))
        label_sets.append(np.full(len(vector_sets[-1]), label))
    centroids = Prototypes(
        np.concatenate(vector_sets), np.concatenate(label_sets), original.class_count
    )
    non_sign_photos = [PhotoRecord(image, (), (0, 0, 1, 1)) for image in non_signs]
    non_sign_outputs = embed_photos(non_sign_photos, archive, threads)[:2]
    samples = EmbeddedSamples.concatenate_subsets(
        [
            photos,
            EmbeddedSamples(*non_sign_outputs, np.full(len(non_signs), original.class_count)),
        ]
    )
    extended, _ = learn_prototypes(centroids, samples, np.unique(labels), seed=0)

    gains = []
    for shard in shards:
        validation_photos = [photo for photo in shard.validation_photos if photo.class_ids]
        validation = embed_photos(validation_photos, archive, threads)
        stages = {"templates": original, "centroids": centroids, "learned": extended}
        accuracies = {name: compute_accuracy(each, *validation) for name, each in stages.items()}
        summary = ", ".join(f"{name} {accuracy:.2%}" for name, accuracy in accuracies.items())
        print(f"{len(validation_photos):,} validation photos: {summary}")
        gains.append(accuracies["learned"] - accuracies["templates"])
    if sum(gains) <= 0:
        print("The photo prototypes are left out")
        return archive
    archive = replace_prototypes(archive, extended)
    training = archive.manifest.training
    training = structs.replace(training, data=training.data | {"training_images": len(photos)})
    return replace(archive, manifest=structs.replace(archive.manifest, training=training))


def learn_board_prototypes(archive, shards, boards, threads):
    """Move the unknown-sign prototypes away from the photos, and towards the mislabeled boards."""
    prototypes = read_prototypes(archive)
    unknown_label = prototypes.class_count + OUTLIERS.index("unknown_sign")
    is_unknown = prototypes.labels == unknown_label
    labels = np.tile(boards.labels, AUGMENTED_COPIES_PER_BOARD)
    crops = augment_crops(boards.crops, len(labels), np.random.default_rng(0))
    embeddings, outlier_logits = Encoder(archive, threads)(crops)
    has_rival = compute_rival_mask(
        prototypes.select_mask(~is_unknown),
        EmbeddedBoards(crops, embeddings, outlier_logits, labels),
    )
    negatives = EmbeddedSamples(embeddings, outlier_logits, np.full(len(labels), unknown_label))
    samples = EmbeddedSamples.concatenate_subsets(
        [embed_training_photos(archive, shards, threads), negatives[has_rival]]
    )
    prototypes.vectors[is_unknown] = normalize_rows(prototypes.vectors[is_unknown])
    learned, _ = learn_prototypes(prototypes, samples, np.array([unknown_label]), seed=0)
    prototypes.vectors[is_unknown] = learned.vectors[is_unknown]
    return replace_prototypes(archive, prototypes)


def embed_training_photos(archive, shards, threads):
    """Return the photos' embeddings, each labeled with its most probable acceptable class."""
    photos = [photo for shard in shards for photo in select_photos(shard.photos)]
    embeddings, outlier_logits, acceptable_mask = embed_photos(photos, archive, threads)
    logits = compute_class_logits(PrototypeHead(read_prototypes(archive)), embeddings)
    labels = np.where(acceptable_mask, logits, -np.inf).argmax(axis=1)
    return EmbeddedSamples(embeddings, outlier_logits, labels)


def select_photos(photos):
    """Return at most `MAX_PHOTOS_PER_LABEL` photos for each set of acceptable classes."""
    indices_by_label = defaultdict(list)
    for index, photo in enumerate(photos):
        if photo.class_ids:
            indices_by_label[photo.class_ids].append(index)
    return [
        photos[index]
        for indices in indices_by_label.values()
        for index in subsample_evenly(np.array(indices), MAX_PHOTOS_PER_LABEL)
    ]


def compute_accuracy(prototypes, embeddings, outlier_logits, acceptable_mask):
    probabilities = PrototypeHead(prototypes)(embeddings, outlier_logits)
    predictions = probabilities[:, : prototypes.class_count].argmax(axis=1)
    return acceptable_mask[np.arange(len(predictions)), predictions].mean()


def embed_photos(photos, archive, threads):
    """Return the embeddings, the outlier logits and the acceptable classes of `PhotoRecord`s."""
    encoder = Encoder(archive, threads, archive.get_graph())
    images = (read_image(Image.open(io.BytesIO(photo.image))) for photo in photos)
    crops = np.stack([resize_square(image, encoder.input_size) for image in images])
    index_by_id = {sign.id: index for index, sign in enumerate(archive.manifest.classes)}
    acceptable_mask = np.zeros((len(photos), len(index_by_id)), dtype=bool)
    for photo_index, photo in enumerate(photos):
        acceptable_mask[photo_index, [index_by_id[each] for each in photo.class_ids]] = True
    return *encoder(crops), acceptable_mask

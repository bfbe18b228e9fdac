"""Finds exact and near-duplicate images in near-linear time."""

from __future__ import annotations

import math

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray, IntArray

THUMBNAIL_SIDE_PX = 16
# A re-encoded, resized or brightened copy correlates above this. Other signs of its class do not.
_MIN_CORRELATION = 0.993
_MAX_CHANNEL_DIFFERENCE = 0.1
_MAX_PIXEL_DIFFERENCE = 0.35
_MIN_CANDIDATE_SIMILARITY = 0.9
_COMPONENT_COUNT = 48
_HASH_BITS = 32
_HASH_ROUNDS = 12
_NEIGHBOR_COUNT = 3
_CHUNK_SIZE = 8192
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def find_exact_duplicates(thumbnails: ByteArray, sizes: FloatArray) -> IntArray:
    """Return, for each image, the index of the first one with the same size and thumbnail."""
    first_index_by_key: dict[object, int] = {}
    keys = (
        (hash(thumbnail.tobytes()), *size)
        for thumbnail, size in zip(thumbnails, sizes.tolist(), strict=True)
    )
    return np.array([first_index_by_key.setdefault(key, index) for index, key in enumerate(keys)])


def find_near_duplicates(thumbnails: ByteArray, rng: np.random.Generator) -> IntArray:
    """Return the index pairs of near-duplicate images, shape (pair_count, 2)."""
    features = np.concatenate(
        [_compute_features(thumbnails[chunk]) for chunk in _slice_chunks(len(thumbnails))]
    )
    candidates = _find_candidate_pairs(features, rng)
    verified_masks = [
        _verify_pairs(thumbnails, features, candidates[chunk])
        for chunk in _slice_chunks(len(candidates))
    ]
    return np.asarray(candidates[np.concatenate(verified_masks)])


def _slice_chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK_SIZE) for start in range(0, max(count, 1), _CHUNK_SIZE)]


def _compute_features(thumbnails: ByteArray) -> FloatArray:
    """Return unit vectors whose dot products are correlations. A uniform image gets zeros."""
    gray = thumbnails.reshape(len(thumbnails), -1, 3) @ _LUMA_WEIGHTS
    gray -= gray.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(gray, axis=1, keepdims=True)
    return np.asarray(gray * (norms > THUMBNAIL_SIDE_PX / 2) / (norms + 1e-6))


def _fit_whitening(features: FloatArray) -> FloatArray:
    """Return a PCA projection that damps the coarse shape, which all signs of a class share."""
    sample = features[:: math.ceil(len(features) / _CHUNK_SIZE)]
    variances, components = np.linalg.eigh(sample.T @ sample / len(sample))
    weights = (variances[-_COMPONENT_COUNT:].clip(0) + 1e-3) ** -0.4
    return np.asarray(components[:, -_COMPONENT_COUNT:] * weights, dtype=np.float32)


def _find_candidate_pairs(features: FloatArray, rng: np.random.Generator) -> IntArray:
    """Sort by random-hyperplane hashes (LSH), and pair each image with its next neighbors."""
    image_count = len(features)
    embeddings = features @ _fit_whitening(features)
    embeddings -= embeddings.mean(axis=0)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-9
    pair_keys = [np.empty(0, dtype=np.int64)]
    for _ in range(_HASH_ROUNDS):
        hyperplanes = rng.standard_normal((embeddings.shape[1], _HASH_BITS), dtype=np.float32)
        hashes = np.packbits(embeddings @ hyperplanes > 0, axis=1).view(">u4")[:, 0]
        order = np.argsort(hashes)
        ordered = embeddings[order]
        for offset in range(1, _NEIGHBOR_COUNT + 1):
            similarities = np.einsum("ij,ij->i", ordered[:-offset], ordered[offset:])
            ranks = np.flatnonzero(similarities > _MIN_CANDIDATE_SIMILARITY)
            lower, higher = np.sort([order[ranks], order[ranks + offset]], axis=0)
            pair_keys.append(lower * image_count + higher)
    return np.stack(np.divmod(np.unique(np.concatenate(pair_keys)), image_count), axis=1)


def _verify_pairs(thumbnails: ByteArray, features: FloatArray, pairs: IntArray) -> BoolArray:
    first, second = pairs.T
    mask = np.einsum("ij,ij->i", features[first], features[second]) > _MIN_CORRELATION
    differences = _normalize_brightness(thumbnails[first[mask]])
    differences -= _normalize_brightness(thumbnails[second[mask]])
    # Correlation misses one sign in two colors, and a changed digit, which is only a few pixels.
    channel_difference = np.abs(differences.mean(axis=(1, 2))).max(axis=1, initial=0)
    pixel_difference = np.abs(differences).mean(axis=3).max(axis=(1, 2), initial=0)
    has_same_color = channel_difference < _MAX_CHANNEL_DIFFERENCE
    mask[mask] = has_same_color & (pixel_difference < _MAX_PIXEL_DIFFERENCE)
    return np.asarray(mask)


def _normalize_brightness(thumbnails: ByteArray) -> FloatArray:
    values = thumbnails.astype(np.float32)
    return np.asarray(values / (values.mean(axis=(1, 2, 3), keepdims=True) + 1))

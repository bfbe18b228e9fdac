"""The prototypes of a catalog model, and their encoding in a model file."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.core.errors import SigntreeError
from signtree.models.archive import CORRUPTION_REMEDY, PROTOTYPES_MEMBER, ModelArchive
from signtree.models.manifest import PrototypeLayout
from signtree.taxonomy.classes import OUTLIERS

_STORED_DTYPE = np.dtype("<f2")


@dataclass(frozen=True)
class Prototypes:
    """Points in an encoder's embedding space, each of which stands for one output.

    An output's logit is the largest dot product of the embedding with one of its prototypes. For
    an outlier output, the encoder's own logit is a further candidate.

    Attributes:
        vectors: Shape (prototype_count, embedding_size).
        labels: Each vector's output index. The outlier outputs follow the classes.
        class_count: The number of classes. Each has at least one prototype.
        temperature: The divisor of all logits.
    """

    vectors: FloatArray
    labels: IntArray
    class_count: int
    temperature: float = 1

    def bucket_candidates(self) -> tuple[list[IntArray], IntArray]:
        """Group the outputs by their number of candidates, which is padded to a power of two.

        One maximum per bucket then gives all logits, in under half the time of `reduceat`.

        Returns:
            Each bucket's indices into `[dot products, outlier logits]`, shape (width,
            bucket_size); and each output's index in the concatenated maxima of the buckets.
        """
        labels = np.append(self.labels, self.class_count + np.arange(len(OUTLIERS)))
        columns = np.argsort(labels, kind="stable")
        counts = np.bincount(labels)
        starts = np.cumsum(counts) - counts
        widths = 2 ** np.ceil(np.log2(counts)).astype(np.int64)
        buckets = [
            columns[starts[widths == width] + np.arange(width)[:, None] % counts[widths == width]]
            for width in sorted(set(widths.tolist()))
        ]
        return buckets, np.argsort(np.argsort(widths, kind="stable"))

    def select_mask(self, mask: BoolArray) -> Prototypes:
        return replace(self, vectors=self.vectors[mask], labels=self.labels[mask])

    def append_class(self, vectors: FloatArray) -> Prototypes:
        """Return a copy with one more class, whose prototypes are `vectors`."""
        labels = self.labels + (self.labels >= self.class_count)
        return replace(
            self,
            vectors=np.concatenate([self.vectors, vectors]),
            labels=np.append(labels, np.full(len(vectors), self.class_count)),
            class_count=self.class_count + 1,
        )


def read_prototypes(archive: ModelArchive) -> Prototypes:
    """Decode the prototypes of a catalog model.

    Raises:
        SigntreeError: They do not agree with the manifest.
    """
    layout = archive.manifest.prototypes
    assert layout is not None
    class_count = len(archive.manifest.classes)
    content = archive.members[PROTOTYPES_MEMBER]
    if (
        len(layout.counts) == class_count + len(OUTLIERS)
        and all(layout.counts[:class_count])
        and len(content) == sum(layout.counts) * layout.embedding_size * _STORED_DTYPE.itemsize
    ):
        vectors = np.frombuffer(content, _STORED_DTYPE).astype(np.float32)
        labels = np.repeat(np.arange(len(layout.counts)), layout.counts)
        if np.isfinite(vectors).all():
            vectors = vectors.reshape(len(labels), layout.embedding_size)
            return Prototypes(vectors, labels, class_count, layout.temperature)
    problem = "is damaged: its prototypes do not fit its classes"
    raise SigntreeError(archive.path, problem, CORRUPTION_REMEDY)


def replace_prototypes(archive: ModelArchive, prototypes: Prototypes) -> ModelArchive:
    """Return a copy of `archive` that holds `prototypes`."""
    counts = np.bincount(prototypes.labels, minlength=prototypes.class_count + len(OUTLIERS))
    layout = PrototypeLayout(
        counts=tuple(counts.tolist()),
        embedding_size=prototypes.vectors.shape[1],
        temperature=prototypes.temperature,
    )
    vectors = prototypes.vectors[np.argsort(prototypes.labels, kind="stable")]
    return replace(
        archive,
        manifest=structs.replace(archive.manifest, prototypes=layout),
        members={**archive.members, PROTOTYPES_MEMBER: vectors.astype(_STORED_DTYPE).tobytes()},
    )

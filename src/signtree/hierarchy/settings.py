"""Settings of the class clustering."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Method = Literal["sturdy", "paper"]


class Grouping(Struct, frozen=True, forbid_unknown_fields=True):
    """Settings of the class clustering.

    Attributes:
        method: `sturdy` clusters by modularity, on corrupted crops. `paper` clusters counted
            errors spectrally.
        depth: The maximum number of tree levels.
        most_groups: The upper limit of the `paper` method's estimate of the number of groups.
        overlap: A class also joins each group that receives this much of its probability.
        sharpness: The weight of radial distances in that estimate's elongated k-means.
        epsilon: The squared norm up to which a center of that k-means counts as the origin.
        group_count: The number of top-level groups, found by spectral clustering of the
            method's confusion matrix. 0 lets the method choose.
    """

    method: Method = "sturdy"
    depth: Annotated[int, Meta(ge=1, le=16)] = 2
    most_groups: Annotated[int, Meta(ge=2)] = 15
    overlap: Annotated[float, Meta(gt=0, le=1)] = 0.02
    sharpness: Annotated[float, Meta(gt=0, le=1)] = 0.2
    epsilon: Annotated[float, Meta(gt=0)] = 0.01
    group_count: Annotated[int, Meta(ge=0)] = 0

"""The schema of a model file's `manifest.json`. Field names are stored, and must not change."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from signtree.geometry.crop_filter import PAPER_ASPECT_RANGE
from signtree.taxonomy.classes import SignClass
from signtree.taxonomy.tree import Tree

# The newest format. Format 2 adds encoders and prototypes; a model without them stays format 1.
FORMAT_VERSION = 2
MAX_INPUT_SIZE_PX = 512
Precision = Literal["float", "int8"]
Task = Literal["classify", "detect", "upscale", "embed", "read"]

# The role of each task's main graph, which is also the name for a model of that task.
ROLES: dict[Task, str] = {
    "classify": "classifier",
    "detect": "finder",
    "upscale": "upscaler",
    "embed": "encoder",
    "read": "reader",
}
# A small early-exit classifier that runs before the main graph, with the same input and outputs.
FIRST_PASS_ROLE = "first_pass"
EXPERT_ROLE = "expert"

# The input and outputs of every classifier graph.
INPUT_NAME = "images"
OUTPUT_NAMES = ("probabilities", "outliers")
# In a hierarchical model: the classifier graph's third output, and each expert's input.
FEATURES_NAME = "features"


class GraphEntry(Struct, frozen=True):
    """One ONNX graph of a model.

    Attributes:
        member: Its name in the archive.
        role: "classifier", "finder", "upscaler", "encoder", "reader", "first_pass" or "expert".
        precision: "float" or "int8".
        input_size: The side of an input crop in pixels.
        group: For an expert, the index of its top-level group.
    """

    member: str
    role: str
    precision: Precision
    input_size: Annotated[int, Meta(ge=1, le=MAX_INPUT_SIZE_PX)]
    group: int | None


class Calibration(Struct, frozen=True):
    """The decision thresholds that training fitted.

    Attributes:
        temperature: The softmax temperature, which the graphs already apply.
        threshold: The confidence below which a crop gets no label. In a finder, the minimum
            score of a proposal.
        sure: The flat classifier's early-exit threshold: above it no expert runs.
        aspects: The range of width / height that the shape filter accepts.
        easy: The first pass's early-exit threshold: above it the main graph does not run.
        refinement_side_px: The input size of a finder's second pass, or 0 if it has none.
        first_pass_weight: The first pass's weight in the geometric mean with the later stages, for
            a crop that does not exit early.
    """

    temperature: float
    threshold: Annotated[float, Meta(ge=0, le=1)]
    sure: float
    aspects: tuple[float, float] = PAPER_ASPECT_RANGE
    easy: float = 1
    refinement_side_px: Annotated[int, Meta(ge=0, le=1024, multiple_of=16)] = 0
    first_pass_weight: Annotated[float, Meta(ge=0, le=0.5)] = 0


class PrototypeLayout(Struct, frozen=True):
    """The layout of a catalog model's prototypes member.

    Attributes:
        counts: The number of prototypes of each class, then of each outlier output.
        embedding_size: The length of each prototype.
        temperature: The divisor of the logits, in addition to the encoder's own calibration.
    """

    counts: tuple[Annotated[int, Meta(ge=0)], ...]
    embedding_size: Annotated[int, Meta(ge=1)]
    temperature: Annotated[float, Meta(ge=0.01, le=100)] = 1


class InitialWeights(Struct, frozen=True):
    """The pretrained model that a training run started from."""

    name: str
    weights_sha256: str


class TrainingRecord(Struct, frozen=True):
    """How a model was trained. `data` counts the images by kind, and names none of them."""

    recipe: dict[str, Any]
    init: InitialWeights | None
    seed: int
    data_fingerprint: str
    data: dict[str, int]
    epochs: float
    seconds: float


class EpochMetrics(Struct, frozen=True):
    """One epoch's results. `figures` holds a finder's or upscaler's validation metrics by name."""

    epoch: float
    loss: float
    validation_accuracy: float | None = None
    synthetic_accuracy: float | None = None
    figures: dict[str, float] = {}


class GraphMetrics(Struct, frozen=True):
    """One graph's validation metrics (None without validation images) and its throughput.

    `crops_per_second` was measured on the machine that trained it. `synthetic_accuracy` is on
    synthetic images of the classes that have only templates.
    """

    validation_accuracy: float | None
    validation_coverage: float | None
    crops_per_second: float
    synthetic_accuracy: float | None = None


class Metrics(Struct, frozen=True):
    """A model's size, its metrics at each precision, and its training history."""

    parameters: int
    multiply_adds: int
    graphs: dict[Precision, GraphMetrics]
    history: tuple[EpochMetrics, ...]


class Manifest(Struct, frozen=True, kw_only=True):
    """Everything about a model except its graphs and weights.

    Attributes:
        format_version: The version of the file format.
        task: "classify", "detect", "upscale", "embed" or "read".
        classes: The classes, in the order of the graph's outputs.
        tree: The top-level groups of the class hierarchy.
        graphs: The ONNX graphs in the archive.
        precision: The precision of the graphs that run by default.
        calibration: The softmax temperature and the decision thresholds.
        training: The recipe, initial weights, seed and data counts of the training run.
        metrics: The parameter count, validation metrics and training history.
        prototypes: In a catalog model, whose graphs are an encoder's, the prototypes' layout.
        shared_encoder: The bundled encoder that holds the graphs and weights of a bundled
            catalog model. None if the file is self-contained, as every file that a user makes is.
        sha256: The checksum of each archive member by name.
    """

    format_version: int = 1
    task: Task = "classify"
    classes: tuple[SignClass, ...]
    tree: Tree
    graphs: Annotated[tuple[GraphEntry, ...], Meta(min_length=1)]
    precision: Precision
    calibration: Calibration
    training: TrainingRecord
    metrics: Metrics
    prototypes: PrototypeLayout | None = None
    shared_encoder: str | None = None
    sha256: dict[str, str] = {}

    @property
    def main_role(self) -> str:
        """The role of the main graph."""
        return ROLES["embed" if self.prototypes else self.task]

    @property
    def has_encoder(self) -> bool:
        """Whether the model is an encoder or a catalog model."""
        return self.main_role == ROLES["embed"]

    @property
    def wrapped(self) -> bool:
        """Whether the model wraps an external graph, and so has no recipe and no weights."""
        return not self.training.recipe

"""The schema of a recipe: the network, the optimizer, the schedule and the augmentation.

Every field is stored in model files and decoded strictly, so no field may be renamed or removed.
This module does not import PyTorch.
"""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from signtree.hierarchy.settings import Grouping
from signtree.models.manifest import ROLES, Task
from signtree.training.recipes.augmentation import AugmentationConfig, Fraction, SynthesisConfig

NetworkFamily = Literal["convnet", "vgg", "pcnn", "catalog", "encoder", "finder", "upscaler"]
LearningRate = Annotated[float, Meta(ge=0, le=10)]
SmallFraction = Annotated[float, Meta(ge=0, le=0.3)]
# A convolution's output channels and stride.
LayerSpec = tuple[Annotated[int, Meta(ge=1, le=1024)], Annotated[int, Meta(ge=1, le=4)]]


class NetworkConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The architecture.

    Attributes:
        size: The input side, in pixels.
        layers: Each convolution's output channels and stride.
        family: The key in the network registry, or `catalog` for a pretrained encoder with
            prototypes.
        dense: The width of a hidden fully connected layer (`vgg` and `pcnn`), or 0 for none.
            In an `encoder`, the channels of the feature map that the head sees.
        dropout: The dropout probability after that layer.
        standardise: Whether a `vgg` or `pcnn` network first normalizes each image to zero mean
            and unit variance. A `convnet` always does.
    """

    size: Annotated[int, Meta(ge=16, le=128)]
    layers: Annotated[tuple[LayerSpec, ...], Meta(min_length=1, max_length=24)]
    family: NetworkFamily = "convnet"
    dense: Annotated[int, Meta(ge=0, le=4096)] = 0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    standardise: bool = False

    @property
    def has_global_pooling(self) -> bool:
        """Whether the network ends in global average pooling, and so accepts any input size."""
        return self.family == "convnet" or (self.family == "pcnn" and not self.dense)

    @property
    def is_catalog(self) -> bool:
        return self.family == "catalog"

    @property
    def task(self) -> Task:
        return next((task for task, role in ROLES.items() if role == self.family), "classify")

    def __post_init__(self) -> None:
        strides = [stride for _, stride in self.layers]
        if self.family == "finder" and (strides != [4, 2, 2] or self.size % 16):
            raise ValueError(
                "a finder needs the strides [4, 2, 2] and a size divisible by 16, "
                f"got strides={strides} and size={self.size}"
            )
        has_patch_stem = (
            self.family in ("convnet", "catalog", "encoder", "finder")
            and strides[0] == 4
            and self.size % 4 == 0
        )
        if max(strides[1:] if has_patch_stem else strides, default=1) > 2:
            raise ValueError(
                "strides must be 1 or 2, but a convnet's first may be 4 if size is divisible by 4, "
                f"got strides={strides} and size={self.size}"
            )
        if self.family == "upscaler" and set(self.layers) != {(self.layers[0][0], 1)}:
            raise ValueError(
                f"an upscaler's layers need one width and stride 1, got layers={self.layers}"
            )


class OptimizerConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The optimizer and the learning rate schedule.

    Attributes:
        kind: The algorithm. "muon" updates the convolutions, and AdamW the other parameters.
        schedule: Linear decay to zero, or a constant rate, after the warmup.
        rate: The learning rate of the parameters that Muon does not update.
        muon_rate: Muon's learning rate.
        muon_momentum: Muon's Nesterov momentum.
        weight_decay: Muon's decoupled weight decay.
        warmup_steps: The length of the linear warmup.
        label_smoothing: The label smoothing of the cross-entropy.
        fine_tuning: The learning rate scale for pretrained weights.
    """

    kind: Literal["muon", "adam", "adadelta"] = "muon"
    schedule: Literal["linear", "constant"] = "linear"
    rate: LearningRate = 0.01
    muon_rate: LearningRate = 0.05
    muon_momentum: Fraction = 0.9
    weight_decay: Fraction = 0.03
    warmup_steps: Annotated[int, Meta(ge=1)] = 30
    label_smoothing: SmallFraction = 0.1
    fine_tuning: Fraction = 0.3


class BatchMixConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The composition of a batch. Known signs fill the fraction that the outliers leave.

    Attributes:
        balance: The class balancing exponent: 0 is uniform over photos, 1 over classes.
        focus: The maximum oversampling factor of hard examples.
        drawings: The synthetic fraction of the known signs when every class has photos.
        top_up: How strongly synthesis favors the classes with few photos.
        variety: 0 samples templates uniformly over classes, 1 uniformly over templates.
        handicap: The logit adjustment, on photos, of the outputs that see only templates.
        non_signs: The fraction of background samples.
        unknown_signs: The fraction of out-of-distribution signs.
        near_misses: The number of hard negatives per unknown sign.
    """

    balance: Fraction = 0.5
    focus: Annotated[float, Meta(ge=1, le=100)] = 12.0
    drawings: Annotated[float, Meta(ge=0, le=0.9)] = 0.28
    top_up: Fraction = 0.6
    variety: Fraction = 0.0
    handicap: Annotated[float, Meta(ge=0, le=20)] = 3.0
    non_signs: SmallFraction = 0.04
    unknown_signs: SmallFraction = 0.06
    near_misses: Fraction = 1.0

    @property
    def has_outliers(self) -> bool:
        """Whether batches contain outliers, for which the network then has outputs."""
        return self.non_signs + self.unknown_signs > 0


class ExpertsConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The second stage of a hierarchical model.

    Attributes:
        shared: The number of convolutions in the backbone that the experts share.
        epochs: The length of the experts' training.
        reuse: How often each cached feature map is sampled, on average.
        cache_megabytes: The size limit of the feature cache.
        time_share: The experts' fraction of a time limit.
        sure: The early exit threshold: above this confidence, no expert runs.
    """

    shared: Annotated[int, Meta(ge=1)] = 4
    epochs: Annotated[float, Meta(gt=0, le=100_000)] = 4
    reuse: Annotated[float, Meta(ge=1)] = 2
    cache_megabytes: Annotated[int, Meta(ge=1)] = 2000
    time_share: Annotated[float, Meta(gt=0, lt=1)] = 0.25
    sure: Fraction = 0.99


class FirstPassConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The first stage of a cascade: a small network with an early exit.

    Attributes:
        layers: As in `NetworkConfig`. With none, the model has no first pass.
        length: Its epochs, as a multiple of the main network's.
        time_share: Its fraction of a time limit.
        weight_decay: Replaces `OptimizerConfig.weight_decay`.
        loss: The tolerated accuracy drop on augmented samples, which sets the exit threshold.
        weight: Its weight in the geometric mean with the main network, for a crop that does not
            exit early.
    """

    layers: Annotated[tuple[LayerSpec, ...], Meta(max_length=24)] = ()
    length: Annotated[float, Meta(gt=0, le=100)] = 0.4
    time_share: Annotated[float, Meta(gt=0, lt=1)] = 0.2
    weight_decay: Fraction = 0.012
    loss: Fraction = 0.0002
    weight: Annotated[float, Meta(ge=0, le=0.5)] = 0.0


class PatchConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The detector's training patches, with copy-paste augmentation.

    Attributes:
        around_signs: The fraction of patches centered near a labeled sign.
        pasted: The mean number of sprite stacks pasted into a patch.
        decoys: The fraction of those that are distractors.
        threshold: The minimum score of a proposal.
        sign_tiles: The maximum number of tiles around labeled signs.
        background_tiles: The maximum number of tiles that cover the frames uniformly.
        uses: The number of steps that train on each batch.
        background_weight: The loss weight of the cells outside all signs. Above 1, it offsets
            that patches have far more signs than frames do.
    """

    around_signs: Fraction = 0.25
    pasted: Annotated[float, Meta(ge=0, le=20)] = 3.0
    decoys: Fraction = 0.45
    threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.25
    sign_tiles: Annotated[int, Meta(ge=1)] = 6000
    background_tiles: Annotated[int, Meta(ge=1)] = 15_000
    uses: Annotated[int, Meta(ge=1)] = 1
    background_weight: Annotated[float, Meta(gt=0)] = 1.0


class UpscalingConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The upscaler's adversarial loss.

    Attributes:
        adversarial_share: The final fraction of the run in which it is added.
        adversarial_weight: Its weight relative to the content loss.
    """

    adversarial_share: Fraction = 0.25
    adversarial_weight: Fraction = 0.002


class EpisodeConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The encoder's episodes, in which each image is classified among its own catalog's templates.

    Attributes:
        prototypes: The number of templates that a step embeds as prototypes.
        classes: The number of consecutive classes that an episode takes from its catalog.
        photo_labels: The maximum number of labels among a batch's photos.
        photos: The fraction of real signs in a batch.
        padded: The probability that a crop keeps the sign's aspect ratio, instead of stretching it.
        oblique: The probability that a sign is foreshortened within its crop.
        truncated: The probability that the frame's edge cuts a sign.
        led: The probability that a sign with an LED variant is rendered as one.
        tiny: The probability of downsampling to 12-28 pixels.
        gray: The probability of a monochrome camera.
        alignment: The weight of the loss that pulls an embedding towards its prototype.
        temperature: The factor on the softmax temperature that validation photos give.
        non_sign_offset: Added to the calibrated logit of non-signs, which are more frequent
            among proposals than in a batch.
        threshold: The confidence below which a crop gets no label.
    """

    prototypes: Annotated[int, Meta(ge=1, le=16384)] = 130
    classes: Annotated[int, Meta(ge=2)] = 14
    photo_labels: Annotated[int, Meta(ge=1, le=3000)] = 14
    photos: Annotated[float, Meta(ge=0.05, le=0.6)] = 0.4
    padded: Fraction = 0.35
    oblique: Fraction = 0.15
    truncated: Fraction = 0.05
    led: Fraction = 0.12
    tiny: Fraction = 0.04
    gray: Fraction = 0.03
    alignment: Annotated[float, Meta(ge=0, le=10)] = 0.5
    temperature: Annotated[float, Meta(gt=0, le=10)] = 1.0
    non_sign_offset: Annotated[float, Meta(ge=-20, le=20)] = 4.0
    threshold: Fraction = 0.6


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """The hyperparameters of a run. Each nested table is described by its own class.

    Attributes:
        name: The stem of the TOML file.
        epochs: The default length of the run.
        min_epoch_images: The minimum number of samples per epoch.
        class_epoch_images: If not 0, the number of samples per class and epoch.
        drawn_epoch_images: The maximum number of samples that template-only classes add to an
            epoch.
        batch_size: The batch size, summed over all processes.
        small_start: The initial fraction of the run at a reduced input size (progressive
            resizing).
        validation: The fraction of physical signs held out.
        coverage: The target fraction of validation crops above the confidence threshold.
    """

    name: str
    network: NetworkConfig
    epochs: Annotated[float, Meta(gt=0, le=100_000)]
    min_epoch_images: Annotated[int, Meta(ge=1)] = 8192
    class_epoch_images: Annotated[int, Meta(ge=0)] = 0
    drawn_epoch_images: Annotated[int, Meta(ge=0)] = 64_000
    batch_size: Annotated[int, Meta(ge=16, le=8192)] = 128
    small_start: Annotated[float, Meta(ge=0, le=0.9)] = 0.0
    validation: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    coverage: Annotated[float, Meta(ge=0.5, le=1)] = 0.995
    optimiser: OptimizerConfig = OptimizerConfig()
    mix: BatchMixConfig = BatchMixConfig()
    augmentation: AugmentationConfig = AugmentationConfig()
    synthesis: SynthesisConfig = SynthesisConfig()
    grouping: Grouping = Grouping()
    experts: ExpertsConfig = ExpertsConfig()
    first_pass: FirstPassConfig = FirstPassConfig()
    patching: PatchConfig = PatchConfig()
    upscaling: UpscalingConfig = UpscalingConfig()
    episodes: EpisodeConfig = EpisodeConfig()

    def __post_init__(self) -> None:
        if self.small_start and not self.network.has_global_pooling:
            raise ValueError(
                f"small_start={self.small_start} needs a network that ends in global pooling"
            )
        if self.first_pass.layers:
            # The constructor validates the strides.
            NetworkConfig(self.network.size, self.first_pass.layers)

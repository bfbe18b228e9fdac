"""Per-epoch validation, checkpointing and progress reports around the training loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from signtree.core.formatting import format_metrics
from signtree.core.progress import Progress, ProgressCallback
from signtree.models.manifest import EpochMetrics
from signtree.training.engine.checkpoint import Checkpoint
from signtree.training.engine.loop import TrainingBudget, TrainingState

# Takes an epoch's metrics and the used fraction of the budget; adds the validation metrics.
Validator = Callable[[EpochMetrics, float], EpochMetrics]


def train_epochs(
    run_steps: Callable[[TrainingState], Iterator[TrainingState]],
    budget: TrainingBudget,
    steps_per_epoch: int,
    checkpoint: Checkpoint,
    validate: Validator,
    on_progress: ProgressCallback,
) -> tuple[TrainingState, list[EpochMetrics]]:
    """Train from the checkpoint's state, validating and saving after each epoch.

    Args:
        run_steps: Trains from a state and yields after each step, as `run_training_steps` does.
        budget: The budget at which `run_steps` stops.
        steps_per_epoch: The interval between validations.
        checkpoint: Restored first, and saved after each validation.
        validate: Computes the validation metrics.
        on_progress: Called after each step.

    Returns:
        The final state, and the metrics of every epoch.
    """
    initial_state, history = checkpoint.restore()
    if history:
        resume_message = f"Resuming after epoch {history[-1].epoch:g}"
        on_progress(Progress("training", budget.get_used_fraction(initial_state), resume_message))
    state = initial_state
    for state in run_steps(initial_state):
        used_fraction = budget.get_used_fraction(state)
        message = None
        if state.steps % steps_per_epoch == 0 or used_fraction == 1:
            metrics = EpochMetrics(round(state.steps / steps_per_epoch, 3), state.loss)
            history.append(validate(metrics, used_fraction))
            checkpoint.save(state, history)
            message = _format_epoch(history[-1])
        on_progress(Progress("training", used_fraction, message))
    return state, history


def _format_epoch(metrics: EpochMetrics) -> str:
    phrases = [f"Epoch {metrics.epoch:g}: loss {metrics.loss:.3f}"]
    if metrics.validation_accuracy is not None:
        phrases.append(f"validation accuracy {metrics.validation_accuracy:.2%}")
    if metrics.synthetic_accuracy is not None:
        phrases.append(f"on synthetic signs {metrics.synthetic_accuracy:.2%}")
    if metrics.figures:
        phrases.append(format_metrics(metrics.figures))
    return ", ".join(phrases)

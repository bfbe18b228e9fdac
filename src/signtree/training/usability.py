"""Detecting a saved model that is too undertrained to use."""

from __future__ import annotations

import logging

from signtree.models.manifest import Manifest

logger = logging.getLogger(__name__)

# The minimum coverage of a classifier, and the minimum recall of a detector.
MIN_USABLE_FRACTION = 0.1


def check_usability(manifest: Manifest, metric_name: str, fraction: float | None) -> bool:
    """Return whether a model's validation metric is high enough, and log a warning if not.

    Args:
        manifest: The saved model's manifest.
        metric_name: The metric's name in the warning.
        fraction: Its value, or None if there was no validation data, which counts as usable.
    """
    if fraction is None or fraction >= MIN_USABLE_FRACTION:
        return True
    logger.warning(
        "The model is unusable: its %s is %.1f%% after %g epochs. "
        "Train again with more --epochs or --minutes, or check the labels.",
        metric_name,
        100 * fraction,
        manifest.training.epochs,
    )
    return False

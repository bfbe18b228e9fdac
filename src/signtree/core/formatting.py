"""Number formatting that the command line and the reports share."""

from __future__ import annotations

from collections.abc import Mapping


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def format_counts(counts: Mapping[str, int]) -> str:
    """Return "3 drawings, 1,200 training images", omitting the zero counts."""
    phrases = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(phrases)


def format_metrics(metrics: Mapping[str, float]) -> str:
    """Return "recall 0.98, psnr 27.4"."""
    return ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in metrics.items())

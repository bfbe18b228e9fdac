"""The pure-CNN paper's experiments: the network, its two ablations, and class balancing."""

from __future__ import annotations

from common import Table
from papers.runner import ExperimentRunner, format_by_seed

from signtree.training.recipes.loader import load_recipe

PUBLISHED_ACCURACIES = {"pcnn": "92%", "pcnn-fc": "89%", "pcnn-fc-dropout": "90%"}
# Three times the paper's epochs, to leave time for the harder synthetic images.
PCNN_BALANCING_EPOCHS = 18
# Filling every class up to the size of GTSRB's largest makes 59% of the images synthetic.
SYNTHESIS_MIX = "balance = 0\ndrawings = 0.59\nnear_misses = 0\n"
# Row label, and the recipe's `[mix]` settings, by variant.
BALANCING_VARIANTS = {
    "none": ("none", "balance = 0\n"),
    "resampling": ("resampling of real images", "balance = 1\n"),
    "synthesis": ("synthesis, to equal class sizes", f"{SYNTHESIS_MIX}top_up = 1\n"),
    "uniform": ("synthesis, equally much for every class", f"{SYNTHESIS_MIX}top_up = 0\n"),
}


def measure_pcnn(runner: ExperimentRunner) -> Table:
    """Train `pcnn` and its ablations for the paper's 6 epochs."""
    time_fraction = 1 / (len(PUBLISHED_ACCURACIES) * len(runner.seeds))
    table = [["network", "paper", "test accuracy", "validation accuracy", "epochs"]]
    for recipe, published in PUBLISHED_ACCURACIES.items():
        epochs = load_recipe(recipe).epochs
        scores = []
        for seed in runner.seeds:
            path = runner.train_model(
                f"{recipe}-{seed}", recipe, time_fraction, epochs=epochs, seed=seed
            )
            scores.append(runner.score_model(path))
        table.append(
            [
                f"`{recipe}`",
                published,
                format_by_seed(score.accuracy for score in scores),
                format_by_seed(score.validation_accuracy for score in scores),
                f"{min(score.epochs for score in scores):.3g}",
            ]
        )
    return table


def measure_balancing(base: str, runner: ExperimentRunner) -> Table:
    """Test the claim that synthetic signs cure class imbalance, with the recipe `base`."""
    if base == "pcnn":
        epochs = PCNN_BALANCING_EPOCHS
    else:
        epochs = load_recipe(base).epochs * runner.epoch_fraction
    time_fraction = 1 / (len(BALANCING_VARIANTS) * len(runner.seeds))
    table = [[f"balancing of `{base}`", "test accuracy", "mean per-class recall", "epochs"]]
    for variant, (label, mix) in BALANCING_VARIANTS.items():
        name = f"{base}-balance-{variant}"
        # `focus = 1` turns hard example mining off, since that also favors rare classes.
        recipe = runner.write_file(f"{name}.toml", f'base = "{base}"\n[mix]\nfocus = 1\n{mix}')
        templates = runner.templates if SYNTHESIS_MIX in mix else None
        scores = []
        for seed in runner.seeds:
            options = {"epochs": epochs, "seed": seed, "drawings": templates}
            path = runner.train_model(f"{name}-{seed}", recipe, time_fraction, **options)
            scores.append(runner.score_model(path))
        table.append(
            [
                label,
                format_by_seed(score.accuracy for score in scores),
                format_by_seed(score.mean_recall for score in scores),
                f"{min(score.epochs for score in scores):.3g}",
            ]
        )
    return table

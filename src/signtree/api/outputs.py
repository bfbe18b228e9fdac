"""The optional `report` and `probabilities` files of `train`, `evaluate` and `audit`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from signtree.core.arrays import FloatArray
from signtree.core.atomic import validate_output_path
from signtree.core.extras import require_extra
from signtree.core.paths import PathLike
from signtree.datasets.audit.results import Audit
from signtree.datasets.dataset import Dataset
from signtree.datasets.probabilities import write_probabilities
from signtree.evaluation.classification import Evaluation
from signtree.media.images import read_image
from signtree.models.manifest import Manifest
from signtree.taxonomy.classes import SignClass


def get_dataset_name(data: PathLike) -> str:
    """Return the name to show in a report, which must not reveal the full path."""
    return Path(data).resolve().name


@dataclass(frozen=True)
class ReportOutputs:
    """The output paths. Each `save` method does nothing if its path is None."""

    report: Path | None
    probabilities: Path | None

    @staticmethod
    def validate(
        report: PathLike | None, probabilities: PathLike | None, overwrite: bool
    ) -> ReportOutputs:
        """Reject unwritable paths before the work starts, not after it."""
        report_path = None
        probabilities_path = None
        if report is not None:
            require_extra("tools", "--report")
            report_path = validate_output_path(report, (".html", ".htm"), overwrite)
        if probabilities is not None:
            probabilities_path = validate_output_path(probabilities, (".csv",), overwrite)
        return ReportOutputs(report_path, probabilities_path)

    def save_probabilities(
        self,
        dataset: Dataset,
        split_names: Iterable[str],
        probabilities: FloatArray,
        classes: Sequence[SignClass],
    ) -> None:
        if self.probabilities:
            write_probabilities(self.probabilities, dataset, split_names, probabilities, classes)

    def save_model_report(
        self,
        model_name: str,
        manifest: Manifest,
        evaluation: Evaluation | None = None,
        dataset_name: str = "",
        dataset: Dataset | None = None,
    ) -> None:
        """Write a model's report. `dataset` supplies the images that `evaluation` refers to."""
        if self.report:
            from signtree.reports.model_page import build_model_page
            from signtree.reports.page import write_page

            image_reader = read_image if dataset is None else dataset.read_image
            page = build_model_page(model_name, manifest, evaluation, dataset_name, image_reader)
            write_page(self.report, page)

    def save_audit_report(self, dataset_name: str, audit: Audit, dataset: Dataset) -> None:
        if self.report:
            from signtree.reports.audit_page import build_audit_page
            from signtree.reports.page import write_page

            write_page(self.report, build_audit_page(dataset_name, audit, dataset.read_image))

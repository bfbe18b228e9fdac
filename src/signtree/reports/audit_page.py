"""Builds the HTML report of `audit`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from signtree.datasets.audit.results import REMEDIES, Audit, ClassCount, Finding
from signtree.datasets.dataset import ImageReader
from signtree.reports import charts
from signtree.reports.page import Gallery, Page, Section, embed_sign_crop
from signtree.reports.summaries import summarize_audit

_MAX_FINDINGS_PER_KIND = 60
_MAX_SAMPLED_IMAGES = 7
_MAX_OUTLIER_IMAGES = 42


def build_audit_page(dataset_name: str, audit: Audit, image_reader: ImageReader) -> Page:
    """Describe an audit. `image_reader` decodes the images that its findings name."""
    notes = " ".join(f"{note}." for note in audit.notes)
    sections = [Section("Summary", notes, summary=summarize_audit(audit))]
    for kind, findings in audit.by_kind.items():
        sections.append(_build_findings_section(kind, findings, image_reader))
    size_charts = [
        charts.plot_size_histograms(audit.sizes),
        charts.plot_aspect_ratios(audit.aspects),
    ]
    sections.append(Section("Size and aspect ratio", charts=size_charts))
    sections.append(_build_class_section(audit.classes))
    return Page(f"Audit of {dataset_name}", sections)


def _build_class_section(class_counts: Sequence[ClassCount]) -> Section:
    table: list[Sequence[object]] = [("class", "name", "signs", "images", *class_counts[0].parts)]
    for count in class_counts:
        table.append((count.id, count.name, count.signs, count.images, *count.parts.values()))
    largest_first = sorted(class_counts, key=lambda count: -count.images)
    chart = charts.plot_bars("Images", "class", {count.id: count.images for count in largest_first})
    return Section("Classes", charts=[chart], tables=[table])


def _build_findings_section(
    kind: str, findings: Sequence[Finding], image_reader: ImageReader
) -> Section:
    title = f"{kind.replace('_', ' ').capitalize()} ({len(findings):,})"
    listed = findings[:_MAX_FINDINGS_PER_KIND]
    text = REMEDIES[kind]
    if len(listed) < len(findings):
        text += f" These are the first {len(listed)}; --json gives all."
    if kind == "unreadable":
        rows = [(finding.message, finding.remedy) for finding in listed]
        return Section(title, text, tables=[[("problem", "remedy"), *rows]])
    galleries = [_build_gallery(finding, image_reader) for finding in listed]
    return Section(title, text, galleries=galleries)


def _build_gallery(finding: Finding, image_reader: ImageReader) -> Gallery:
    image_count = len(finding.paths)
    if finding.kind in ("too_small", "odd_shape"):
        # These findings list their most extreme crops first.
        indices = list(range(min(image_count, _MAX_OUTLIER_IMAGES)))
    else:
        positions = np.linspace(0, image_count - 1, min(image_count, _MAX_SAMPLED_IMAGES))
        indices = positions.round().astype(int).tolist()
    images = []
    for index in indices:
        caption = f"class {finding.labels[index]}"
        if finding.parts[index]:
            caption += f", {finding.parts[index]}"
        path = finding.paths[index]
        images.append(embed_sign_crop(image_reader, path, finding.boxes[index], caption))
    title = finding.message
    if len(indices) < image_count:
        title += f" ({len(indices)} of {image_count:,} shown)"
    return Gallery(title, images)

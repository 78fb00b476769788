"""Plot per-residue scores as SVG or PNG, and define the style of all figures."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from valdb.checks.registry import DISPLAY_RANGES, SCORE_COLUMN_NAMES
from valdb.errors import prefix_errors
from valdb.export.structures import require_scores
from valdb.report.comparison import ModelComparison, RankedModel
from valdb.report.model import Report
from valdb.report.table_formats import escape_control_characters
from valdb.runtime.output import (
    Destination,
    check_destination,
    check_is_not_input,
    infer_output_format,
    open_output,
)
from valdb.structure.arrays import FloatArray

IMAGE_FORMATS = ("svg", "png")

# Okabe and Ito's colours, which colour-blind readers can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000")
BLUE, VERMILION, GREEN = COLORS[:3]

_MATPLOTLIB_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "valdb",  # reproducible output
    "text.parse_math": False,  # a name with a $ stays text
}

_MAX_CHAIN_LABELS = 30
_MAX_DISPLAYED_DIFFERENCE = 0.3  # in predicted lDDT
_MEMBRANE_CORE_COLOR = "#eeeeee"


@contextmanager
def open_figure(output: Destination, *, force: bool) -> Iterator[Figure]:
    """Yield a styled figure, and save it to `output` when the block exits."""
    format = infer_output_format(output, IMAGE_FORMATS, "svg")
    check_destination(output, [format], force=force)
    with matplotlib.rc_context(_MATPLOTLIB_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        yield figure
        with open_output(output, [format], force=force) as file:
            figure.savefig(file, format=format, metadata={"Date": None})


def export_tracks(
    scored: Report | ModelComparison, output: Destination, *, force: bool = False
) -> None:
    """Plot scores along the sequence.

    Args:
        scored: A `Report`, plotted with one panel per score, or a `ModelComparison`, plotted as
            differences from the baseline model (Studer et al. 2014, Figure 4).
        output: A path, whose extension selects SVG or PNG, or a binary stream.
        force: Replace any existing `output`, except an input.

    Raises:
        ValdbError: If `output` may not be replaced.
    """
    if isinstance(scored, ModelComparison):
        for candidate in scored.ranking:
            check_is_not_input(output, candidate.subject.content)
    with open_figure(output, force=force) as figure:
        if isinstance(scored, Report):
            _plot_score_tracks(figure, scored)
        else:
            _plot_model_differences(figure, scored)


def _plot_score_tracks(figure: Figure, report: Report) -> None:
    with prefix_errors(report.entry):
        require_scores(report, list(SCORE_COLUMN_NAMES))
    scores = list(report.display_ranges)
    figure.set_size_inches(9, 0.8 + 1.9 * len(scores))
    panels = figure.subplots(len(scores), 1, sharex=True, squeeze=False)[:, 0]
    for axes, score in zip(panels, scores, strict=True):
        (_plot_score_points if DISPLAY_RANGES[score].good_direction == "low" else _plot_score_line)(
            axes, report, score
        )
    panels[0].set_title(escape_control_characters(report.entry))
    _label_residue_axis(panels[-1], report)


def _plot_model_differences(figure: Figure, comparison: ModelComparison) -> None:
    baseline = comparison.baseline
    report = baseline.subject.report
    candidates = [
        model for model in comparison.ranking if model is not baseline and not model.reason
    ]
    figure.set_size_inches(9, 2.6 + 0.35 * len(candidates))
    baseline_axes, difference_axes = figure.subplots(
        2, 1, sharex=True, height_ratios=[4, max(len(candidates), 1)]
    )
    _plot_score_line(baseline_axes, report, "quality")
    baseline_axes.set_title(f"{escape_control_characters(baseline.entry)} ({baseline.quality:.3f})")
    limit = _MAX_DISPLAYED_DIFFERENCE
    image = difference_axes.imshow(
        [_compute_baseline_differences(model, report.residue_count) for model in candidates]
        or [np.full(report.residue_count, np.nan)],
        colormaps["RdBu"].with_extremes(bad="black"),
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="none",
    )
    labels = [
        f"{escape_control_characters(model.entry)} ({model.quality:.3f})" for model in candidates
    ]
    difference_axes.set_yticks(range(len(candidates)), labels)
    difference_axes.hlines(
        np.arange(1, len(candidates)) - 0.5, -0.5, report.residue_count - 0.5, "white", linewidth=3
    )
    figure.colorbar(
        image, ax=[baseline_axes, difference_axes], extend="both", label="Difference (black: none)"
    )
    _label_residue_axis(difference_axes, report)


def _compute_baseline_differences(candidate: RankedModel, residue_count: int) -> FloatArray:
    """Return the score of `candidate` minus the baseline's per baseline residue; NaN if none."""
    differences = np.full(residue_count, np.nan)
    for match in candidate.matches:
        if match.baseline_residue and match.difference is not None:
            differences[match.baseline_residue.position] = match.difference
    return differences


def _plot_score_points(axes: Axes, report: Report, score: str) -> None:
    values = report.columns[score]
    threshold = report.cutoff if score == "hbos" else DISPLAY_RANGES[score].threshold
    outliers = np.flatnonzero(values > threshold)
    axes.plot(values, ".", color=BLUE, markersize=3, rasterized=len(values) > 10_000)
    axes.plot(outliers, values[outliers], "D", color=VERMILION, markersize=3.5)
    axes.axhline(threshold, color="grey", linewidth=0.6)
    axes.set(ylabel=DISPLAY_RANGES[score].title, ylim=(0, None))


def _plot_score_line(axes: Axes, report: Report, score: str) -> None:
    positions, is_core = report.columns["position"], report.columns["region"] == "core"
    for chain in np.split(positions, _find_chain_starts(report)[1:]):
        axes.plot(chain, report.columns[score][chain], color=BLUE, linewidth=1)
    max_score = DISPLAY_RANGES[score].maximum
    axes.set(ylabel=DISPLAY_RANGES[score].title, ylim=(0, max_score))
    if is_core.any():
        axes.fill_between(
            positions, 0, max_score, is_core, color=_MEMBRANE_CORE_COLOR, label="Membrane core"
        )
        axes.legend(loc="lower right", frameon=True, edgecolor="none")


def _label_residue_axis(axes: Axes, report: Report) -> None:
    """Label `axes` with author residue numbers, or with chain names if there are several chains."""
    starts, numbers = _find_chain_starts(report), report.columns["number"]
    if len(starts) == 1:
        round_numbers = MaxNLocator(integer=True).tick_values(numbers[0], numbers[-1])
        ticks, labels = np.flatnonzero(np.isin(numbers, round_numbers)), numbers
    else:
        ticks, labels = starts[:: len(starts) // _MAX_CHAIN_LABELS + 1], report.columns["chain"]
    axes.set_xticks(ticks, [escape_control_characters(str(name)) for name in labels[ticks]])
    axes.set(
        xlabel="Residue" if len(starts) == 1 else "Chain", xlim=(-0.5, report.residue_count - 0.5)
    )


def _find_chain_starts(report: Report) -> NDArray[np.intp]:
    chain = report.columns["chain"]
    return np.flatnonzero(np.r_[True, chain[1:] != chain[:-1]])

"""Plot archive-wide HBOS statistics as SVG or PNG, after Chen & He (2018)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from valdb import hbos
from valdb.errors import ValdbError
from valdb.export.plots import BLUE, COLORS, GREEN, VERMILION, open_figure
from valdb.postgres.queries import (
    AnyConnection,
    fetch_rows,
)
from valdb.runtime.output import Destination
from valdb.statistics.published_results import PUBLISHED_COUNTS

QueryRows = list[Any]

# As in the paper's Figure 1: X-ray red, 2 to 4 Å blue, 4 to 6 Å green; dashed since 2017.
_PUBLISHED_LINE_STYLES = dict(
    zip(
        PUBLISHED_COUNTS,
        [(VERMILION, "-"), (BLUE, "-"), (GREEN, "-"), (BLUE, "--"), (GREEN, "--")],
        strict=True,
    )
)


def export_figure(
    connection: AnyConnection, name: str, output: Destination, *, force: bool = False
) -> None:
    """Plot the figure `name` (histogram, datasets or trend) and write it to `output`.

    The extension of `output` selects SVG or PNG. `force` replaces an existing file.
    """
    if name not in _FIGURE_DEFINITIONS:
        raise ValdbError(f"{name}: no such figure. Choose from {', '.join(_FIGURE_DEFINITIONS)}.")
    query, plot = _FIGURE_DEFINITIONS[name]
    rows = fetch_rows(connection, query)
    if not rows:
        raise ValdbError(
            f"{name}: nothing to draw. Ingest PDB entries with a method, a resolution and a date."
        )
    with open_figure(output, force=force) as figure:
        plot(figure, rows)


def _plot_hbos_histogram(figure: Figure, rows: QueryRows) -> None:
    """Plot the HBOS distribution (Chen & He, Figure 1) and the percentage above each cutoff."""
    figure.set_size_inches(9, 3.6)
    density_axes, tail_axes = figure.subplots(1, 2)
    for index, (label, bins) in enumerate(_group_into_series(rows, "dataset").items()):
        color, line_style = _PUBLISHED_LINE_STYLES.get(
            bins[0].dataset, (COLORS[3 + index % 4], ":")
        )
        style = {"color": color, "linestyle": line_style, "linewidth": 1.3}
        edges = np.array([float(row.bin) for row in bins])
        counts = np.bincount(np.rint(edges * 10).astype(int), [row.residues for row in bins])
        edges, total = np.arange(len(counts)) / 10, counts.sum()
        density_axes.plot(
            edges - 0.05, counts * 10 / total, label=f"{label} ({total:,.0f})", **style
        )
        tail_axes.plot(edges[:-1], 100 * (total - counts.cumsum()[:-1]) / total, **style)
    density_axes.set(xlabel="HBOS", ylabel="Probability density", xlim=(0, 12), ylim=(0, None))
    density_axes.legend(title="Dataset (residues)")
    tail_axes.set(
        xlabel="HBOS cutoff", ylabel="Residues over the cutoff (%)", yscale="log", xlim=(0, 20)
    )
    tail_axes.yaxis.set_major_formatter("{x:g}")
    tail_axes.axvline(hbos.ANOMALY_CUTOFF, color="grey", linewidth=0.6)


def _plot_dataset_rates(figure: Figure, rows: QueryRows) -> None:
    """Plot each dataset's anomaly rates as bars, with the values of Chen & He's Table 1."""
    series = {label: group[0] for label, group in _group_into_series(rows, "dataset").items()}
    figure.set_size_inches(9, 1.3 + 0.4 * len(series))
    labels = [f"{label} ({row.entries:,} entries)" for label, row in series.items()]
    panels = figure.subplots(1, len(hbos.CUTOFFS), sharey=True)
    for axes, cutoff in zip(panels, hbos.CUTOFFS, strict=True):
        percentages = [float(getattr(row, f"pct_over_{cutoff}")) for row in series.values()]
        axes.barh(labels, percentages, height=0.6, color=BLUE, label="This archive")
        published_counts = [PUBLISHED_COUNTS.get(row.dataset) for row in series.values()]
        published_percentages = [
            100 * getattr(row, f"over_{cutoff}") / row.residues if row else np.nan
            for row in published_counts
        ]
        axes.plot(
            published_percentages,
            labels,
            "D",
            color=VERMILION,
            mec="white",
            label="Chen & He (2018)",
        )
        axes.set(xlabel=f"Residues with HBOS over {cutoff} (%)", xlim=(0, None))
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)


def _plot_yearly_trend(figure: Figure, rows: QueryRows) -> None:
    """Plot anomaly rates by deposition year with 95% intervals, one panel per method."""
    methods = _group_into_series(rows, "method")
    bands = list(dict.fromkeys(row.band for row in sorted(rows, key=lambda row: row.band_order)))
    figure.set_size_inches(9, 0.4 + 2.6 * len(methods))
    panels = figure.subplots(len(methods), 1, sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (method, method_rows) in zip(panels, methods.items(), strict=True):
        for band, year_rows in _group_into_series(method_rows, "band").items():
            _plot_yearly_series(axes, year_rows, f"{band} Å", bands.index(band))
        axes.set(title=method, ylabel="Residues with HBOS over 10 (%)")
        axes.set_yscale("symlog", linthresh=0.1, linscale=0.5)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.legend(title="Resolution (entries)", loc="upper left", bbox_to_anchor=(1, 1))
    panels[-1].set(xlabel="Year of deposition", ylim=(0, None))
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _plot_yearly_series(axes: Axes, year_rows: QueryRows, label: str, series_index: int) -> None:
    year, rate, low, high = np.array(
        [(row.year, row.pct_over_10, row.pct_low, row.pct_high) for row in year_rows], float
    ).T
    color, entry_count = COLORS[series_index % len(COLORS)], sum(row.entries for row in year_rows)
    marker = "osD^v<>"[series_index % len(COLORS)]
    axes.plot(
        year, rate, marker=marker, ms=3.5, lw=1, color=color, label=f"{label} ({entry_count:,})"
    )
    axes.vlines(year, low, high, color=color, alpha=0.35, linewidth=1)


def _group_into_series(rows: QueryRows, column: str) -> dict[str, QueryRows]:
    """Group `rows` by `column`, and also by HBOS reference and version if those differ."""
    has_mixed_references = len({(row.reference, row.hbos_version) for row in rows}) > 1
    series: dict[str, QueryRows] = {}
    for row in rows:
        suffix = f", {row.reference} v{row.hbos_version}" if has_mixed_references else ""
        series.setdefault(getattr(row, column) + suffix, []).append(row)
    return series


_FIGURE_DEFINITIONS: dict[str, tuple[str, Callable[[Figure, QueryRows], None]]] = {
    "histogram": ("TABLE hbos_histogram", _plot_hbos_histogram),
    "datasets": ("SELECT * FROM dataset_anomalies WHERE residues > 0", _plot_dataset_rates),
    "trend": ("SELECT *, band_order(band) FROM yearly_trend", _plot_yearly_trend),
}

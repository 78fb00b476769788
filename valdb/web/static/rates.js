// Anomaly rates by year and by resolution.
"use strict";

/** Return the panel of the rates in `rows`, with confidence intervals clipped at `maxRate`. */
function createRatePanel(title, rows, { x, step, axis, name }, maxRate) {
  const rowsWithInterval = rows.filter((row) => row.pct_high !== null);
  const describeRow = (row) =>
    `${title}, ${name(row)}: ${formatPercent(row.pct_over_10)}` +
    (row.pct_high === null
      ? ""
      : ` (${formatPercent(row.pct_low)} to ${formatPercent(row.pct_high)})`) +
    `; ${formatEntryCount(row.entries)}, ${formatCount(row.residues)} residues`;
  const y = {
    type: "symlog",
    constant: 0.02,
    domain: [0, maxRate],
    ticks: [0, 0.1, 1, 10, 100].filter((tick) => tick <= maxRate),
    tickFormat: formatCount,
    label: "Anomalies, % of residues",
  };
  return createSeriesPanel(title, rows, { x, step, axis }, y, [
    Plot.ruleY([0], { stroke: MUTED_COLOUR }),
    Plot.ruleX(rowsWithInterval, {
      x,
      y1: "pct_low",
      y2: (row) => Math.min(row.pct_high, maxRate),
      stroke: SKY,
      strokeWidth: 1.5,
    }),
    Plot.dot(
      rowsWithInterval.filter((row) => row.pct_high > maxRate),
      { x, y: maxRate, symbol: "triangle", r: 2, fill: SKY },
    ),
    Plot.dot(rows, {
      x,
      y: "pct_over_10",
      r: 3.5,
      stroke: BLUE,
      fill: (row) => (row.pct_high === null ? "white" : BLUE),
      ...createLinkChannels(describeRow),
    }),
  ]);
}

/** Return one panel per group, on a shared symlog scale, which can show a rate of zero. */
function createRatePanels(minWidth, { title, rows, ...layout }) {
  const maxRate = Math.max(10, d3.max(rows, (row) => row.pct_over_10) ?? 0);
  const groups = selectLargeGroups(rows, title);
  return [
    createPanelGrid(
      minWidth,
      ...groups.map(([name, groupRows]) => createRatePanel(name, groupRows, layout, maxRate)),
    ),
  ];
}

drawView("yearly_trend", (rows) => createRatePanels(360, createYearLayout(rows)));
drawView("resolution_trend", (rows) => createRatePanels(420, createResolutionLayout(rows)));

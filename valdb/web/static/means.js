// The mean of one metric, by year and by resolution.
"use strict";

/** Return the panel of the means in `rows`. Points of small groups are hollow. */
function createMeanPanel(title, rows, { x, step, axis, name }, domain) {
  const describeRow = (row) =>
    `${title}, ${name(row)}: ${d3.format(".4~r")(row.mean)}; ${formatEntryCount(row.entries)}`;
  const clampMean = (row) => Math.min(Math.max(row.mean, domain[0]), domain[1]);
  // A few very poor entries would dominate an outlier count on a linear scale.
  const y = {
    type: rows[0].ideal_value ? "linear" : "sqrt",
    domain,
    ticks: 5,
    label: "Mean",
  };
  return createSeriesPanel(title, rows, { x, step, axis }, y, [
    Plot.dot(rows, {
      x,
      y: clampMean,
      symbol: (row) => (clampMean(row) === row.mean ? "circle" : "diamond"),
      r: 3.5,
      stroke: BLUE,
      fill: (row) => (row.entries < MIN_GROUP_ENTRIES ? "white" : BLUE),
      ...createLinkChannels(describeRow),
    }),
  ]);
}

/** Return a domain that covers the ideal value and the means, except outliers of few entries. */
function computeMeanDomain(rows) {
  const [lower, upper] = [0.25, 0.75].map((p) => d3.quantile(rows, p, (row) => row.mean));
  const margin = 3 * (upper - lower); // Tukey's outer fences
  const coveredRows = rows.filter(
    ({ entries, mean }) =>
      entries >= MIN_GROUP_ENTRIES || (mean >= lower - margin && mean <= upper + margin),
  );
  return d3.nice(...d3.extent([rows[0]?.ideal_value, ...coveredRows.map((row) => row.mean)]), 5);
}

/** Return one panel per group, on a shared scale. */
function createMeanPanels(minWidth, { title, rows, ...layout }) {
  const groups = selectLargeGroups(rows, title);
  const domain = computeMeanDomain(groups.flatMap(([, group]) => group));
  return [
    createPanelGrid(
      minWidth,
      ...groups.map(([name, groupRows]) => createMeanPanel(name, groupRows, layout, domain)),
    ),
  ];
}

for (const topic of ["stereochemistry", "quality", "density"]) {
  drawView(`yearly_${topic}`, (rows) => createMeanPanels(360, createYearLayout(rows)));
  drawView(`resolution_${topic}`, (rows) => createMeanPanels(420, createResolutionLayout(rows)));
}

// Panels of a metric by year or by resolution, each above a bar chart of entry counts.
"use strict";

const MAX_RESOLUTION = 10; // Å
const MIN_GROUP_ENTRIES = 5; // smaller groups are omitted, unless all are smaller

function createYearLayout(rows) {
  const getYear = (row) => row.year;
  return {
    rows,
    title: formatGroupName,
    x: getYear,
    step: 1,
    axis: createYearAxis(rows),
    name: getYear,
  };
}

function createResolutionLayout(allRows) {
  const rows = allRows.filter((row) => row.resolution_from < MAX_RESOLUTION);
  return {
    rows,
    title: getMethodName,
    x: (row) => (row.resolution_from + row.resolution_under) / 2,
    step: 0.5,
    axis: { domain: [0, d3.max(rows, (row) => row.resolution_under)], label: "Resolution, Å" },
    name: (row) => row.band_name,
  };
}

/** Return the groups of `rows` with at least `MIN_GROUP_ENTRIES`, or all groups if none has. */
function selectLargeGroups(rows, getTitle) {
  const groups = groupBySize(rows, getTitle);
  const largeGroups = groups.filter(
    ([, group]) => d3.sum(group, (row) => row.entries) >= MIN_GROUP_ENTRIES,
  );
  return largeGroups.length ? largeGroups : groups;
}

/** Return a panel with a chart of `marks` above the entry counts of `rows`. */
function createSeriesPanel(title, rows, { x, step, axis }, y, marks) {
  const maxEntryCount = d3.max(rows, (row) => row.entries);
  const margins = { marginLeft: 48, marginRight: 10 };
  return createPanel(title, formatEntryCount(d3.sum(rows, (row) => row.entries)), (width) => [
    createChart({
      ...margins,
      width,
      height: 180,
      marginTop: 8,
      marginBottom: 10,
      x: { domain: axis.domain, axis: null },
      y: { grid: true, tickSize: 0, labelAnchor: "center", labelArrow: false, ...y },
      symbol: { type: "identity" },
      marks,
    }),
    createChart({
      ...margins,
      width,
      height: 70,
      marginTop: 6,
      marginBottom: 36,
      x: { ticks: width / 70, tickSize: 3, labelAnchor: "center", labelArrow: false, ...axis },
      y: {
        domain: [0, maxEntryCount],
        ticks: [maxEntryCount],
        tickFormat: maxEntryCount < 1e4 ? formatCount : d3.format(".2~s"),
        tickSize: 0,
        label: "n",
        labelAnchor: "center",
        labelArrow: false,
      },
      marks: [
        Plot.rect(rows, {
          x1: (row) => x(row) - step * 0.4,
          x2: (row) => x(row) + step * 0.4,
          y1: 0,
          y2: "entries",
          fill: "#a9b4bf",
          title: (row) => formatEntryCount(row.entries),
        }),
        Plot.ruleY([0], { stroke: MUTED_COLOUR }),
      ],
    }),
  ]);
}

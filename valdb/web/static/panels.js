// Shared by the archive-wide charts: labels, panels, legends and linked marks.
"use strict";

const formatCount = d3.format(",");
const formatPercent = (value) => `${d3.format(".3~r")(value)}%`;
const formatEntryCount = (number) => `${formatCount(number)} ${number === 1 ? "entry" : "entries"}`;
const getMethodName = (row) => row.method_name;
const formatGroupName = (row) => `${row.method_name}, ${row.band_name}`;

/** Return the channels that give a mark a link, a tooltip and an ARIA label. */
function createLinkChannels(describeRow, href = "href") {
  return { href, title: describeRow, ariaLabel: describeRow };
}

/** Return a grid of `figures` whose columns are at least `minWidth` pixels wide. */
function createPanelGrid(minWidth, ...figures) {
  const grid = createElement("div", { className: "panels" }, ...figures);
  grid.style.setProperty("--panel", `${minWidth}px`);
  return grid;
}

/** Return a captioned figure that `draw(width)` fills. */
function createPanel(title, subtitle, draw) {
  const plot = createElement("div");
  drawResponsive(plot, draw);
  return createElement(
    "figure",
    {},
    createElement(
      "figcaption",
      {},
      createElement("b", {}, title),
      " ",
      createElement("span", {}, subtitle),
    ),
    plot,
  );
}

/** Group `rows` by `getName`, in descending order of entry count. */
function groupBySize(rows, getName) {
  return d3.sort(d3.groups(rows, getName), ([, group]) => -d3.sum(group, (row) => row.entries));
}

function createLegend(...items) {
  return createElement("div", { className: "legend" }, ...items);
}

function createLegendSymbol(mark) {
  return createChart({
    width: 26,
    height: 12,
    margin: 0,
    axis: null,
    x: { domain: [0, 1] },
    symbol: { type: "identity" },
    marks: [mark],
  });
}

function createLegendDot(label, options) {
  return createElement(
    "span",
    {},
    createLegendSymbol(Plot.dot([0.75], { x: (x) => x, r: 4, ...options })),
    label,
  );
}

function createYearAxis(rows) {
  const [first, last] = d3.extent(rows, (row) => row.year);
  return {
    domain: [first - 1, last + 1],
    ticks: d3.ticks(first, last, 5).filter(Number.isInteger),
    tickFormat: "d",
    label: "Year of deposition",
  };
}

/** Return a log axis that covers `ratios`, and `intervalBounds` clamped to [0.01, 100]. */
function createRatioAxis(ratios, intervalBounds) {
  const clampedBounds = intervalBounds.map((bound) => Math.min(Math.max(bound ?? 1, 0.01), 100));
  const [low, high] = d3.extent([0.5, 2, ...ratios, ...clampedBounds]);
  const mantissas = high / low > 300 ? [1] : high / low > 30 ? [1, 3] : [1, 2, 5];
  return {
    type: "log",
    domain: [low / 1.2, high * 1.2],
    ticks: mantissas
      .flatMap((mantissa) => d3.range(-6, 7).map((exponent) => Number(`${mantissa}e${exponent}`)))
      .filter((tick) => tick >= low && tick <= high)
      .sort(d3.ascending),
    tickFormat: (tick) => `${tick}`,
    label: "Ratio (under 1 is better)",
    labelAnchor: "center",
    labelArrow: false,
  };
}

/** Return a mark that states the `result` of `rows`, which have no ratio to plot. */
function createResultLabels(rows, y) {
  return Plot.text(rows, {
    y,
    text: (row) => `${row.result} (${row.entries_before} before, ${row.entries_after} since)`,
    frameAnchor: "left",
    dx: 4,
    lineWidth: 18,
    fill: MUTED_COLOUR,
    stroke: "white",
    strokeWidth: 5,
  });
}

const rowsByView = loadPageData();

/** Append the nodes of `draw(rows)` to the chart container of `view`, if the page has one. */
async function drawView(view, draw) {
  const container = document.querySelector(`[data-chart="${view}"]`);
  if (!container) return;
  for (const [scoring, rows] of d3.group((await rowsByView)[view], (row) => row.scoring)) {
    if (scoring) container.append(createElement("h3", {}, `Parameter set ${scoring}`));
    container.append(...draw(rows));
  }
}

// Rates before and since a date, and their ratios.
"use strict";

drawView("era_comparison", (allRows) => {
  const rows = allRows.filter((row) => row.entries_before && row.entries_after);
  if (!rows.length)
    return [createElement("p", {}, "No group has entries on both sides of this date.")];
  const getLayout = (width) => ({
    width,
    height: 46 + 34 * rows.length,
    marginTop: 4,
    marginLeft: 128,
    marginBottom: 38,
    y: { domain: rows.map(formatGroupName), label: null, tickSize: 0, grid: true },
  });
  const createEraDots = (era, label, fill, dy) =>
    Plot.dot(rows, {
      x: `pct_${era}`,
      y: formatGroupName,
      dy, // so that equal rates do not cover each other
      r: 4.5,
      fill,
      stroke: BLUE,
      ...createLinkChannels(
        (row) =>
          `${formatGroupName(row)}, ${label}: ${formatPercent(row[`pct_${era}`])}; ${formatEntryCount(row[`entries_${era}`])}`,
        `href_${era}`,
      ),
    });
  const ratios = rows.filter((row) => row.ratio > 0);
  const axisOptions = { labelAnchor: "center", labelArrow: false };
  return [
    createLegend(
      createLegendDot("before", { stroke: BLUE }),
      createLegendDot("since", { fill: BLUE }),
    ),
    createPanelGrid(
      420,
      createPanel("Rates", "", (width) =>
        createChart({
          ...getLayout(width),
          x: {
            ...axisOptions,
            zero: true,
            inset: 8,
            tickSpacing: 70,
            label: "% of residues over the cutoff",
          },
          marks: [
            Plot.ruleY(rows, {
              y: formatGroupName,
              x1: "pct_before",
              x2: "pct_after",
              stroke: SKY,
              strokeWidth: 2,
            }),
            createEraDots("before", "before", "white", -5.5),
            createEraDots("after", "since", BLUE, 5.5),
          ],
        }),
      ),
      createPanel("Their ratio", "", (width) =>
        createChart({
          ...getLayout(width),
          x: createRatioAxis(
            ratios.map((row) => row.ratio),
            ratios.flatMap((row) => [row.ratio_low, row.ratio_high]),
          ),
          marks: [
            Plot.ruleX([1], { stroke: MUTED_COLOUR }),
            createResultLabels(
              rows.filter((row) => !row.ratio),
              formatGroupName,
            ),
            Plot.ruleY(ratios, {
              y: formatGroupName,
              x1: "ratio_low",
              x2: "ratio_high",
              stroke: TEXT_COLOUR,
              strokeWidth: 1.5,
              clip: true,
            }),
            Plot.dot(ratios, {
              x: "ratio",
              y: formatGroupName,
              r: 4,
              symbol: "square",
              fill: TEXT_COLOUR,
              ...createLinkChannels(
                (row) =>
                  `${formatGroupName(row)}: ratio ${row.ratio.toFixed(2)}; ${formatEntryCount(row.entries_before + row.entries_after)}`,
              ),
            }),
          ],
        }),
      ),
    ),
  ];
});

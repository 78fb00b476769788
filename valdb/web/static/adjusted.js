// Each group's ratio: unadjusted, adjusted for resolution, and without its most influential entries.
"use strict";

const MAX_GROUPS = 20;

drawView("adjusted_eras", (allRows) => {
  const countEntries = (row) => row.entries_before + row.entries_after;
  const largestRows = new Set(d3.sort(allRows, (row) => -countEntries(row)).slice(0, MAX_GROUPS));
  const rows = allRows.filter((row) => largestRows.has(row));
  const estimatedRows = rows.filter((row) => row.adjusted);
  const formatLabel = (row) => formatGroupName(row) + (row.program ? `\n${row.program}` : "");
  const ratios = [
    ["ratio", "unadjusted", -10, { stroke: BLUE, fill: "white" }],
    ["adjusted", "adjusted for resolution", 0, { symbol: "square", fill: TEXT_COLOUR }],
    ["ratio_without", "without 2 influential entries", 10, { symbol: "triangle", fill: ORANGE }],
  ];
  const points = estimatedRows.flatMap((row) => ratios.map(([column]) => row[column] || null));
  const x = createRatioAxis(
    points,
    estimatedRows.flatMap((row) => [row.adjusted_low, row.adjusted_high]),
  );
  return [
    createLegend(...ratios.map(([, label, , style]) => createLegendDot(label, style))),
    createPanel("", "", (width) =>
      createChart({
        width: Math.min(width, 820),
        height: 46 + 44 * rows.length,
        marginTop: 4,
        marginLeft: 128,
        marginBottom: 38,
        x,
        y: { domain: rows.map(formatLabel), label: null, tickSize: 0, grid: true },
        symbol: { type: "identity" },
        marks: [
          Plot.ruleX([1], { stroke: MUTED_COLOUR }),
          createResultLabels(
            rows.filter((row) => !row.adjusted),
            formatLabel,
          ),
          Plot.ruleY(estimatedRows, {
            y: formatLabel,
            x1: "adjusted_low",
            x2: "adjusted_high",
            stroke: TEXT_COLOUR,
            strokeWidth: 1.5,
            clip: true,
          }),
          ratios.map(([column, label, dy, style]) =>
            Plot.dot(
              estimatedRows.filter((row) => row[column] > 0),
              {
                x: column,
                y: formatLabel,
                dy,
                r: 4,
                ...style,
                ...createLinkChannels(
                  (row) =>
                    `${formatLabel(row)}, ${label}: ${row[column].toFixed(2)}; ${formatEntryCount(countEntries(row))}`,
                ),
              },
            ),
          ),
        ],
      }),
    ),
  ];
});

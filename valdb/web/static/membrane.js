// QMEANBrane by class, region and year.
"use strict";

const REGION_COLOURS = { core: VERMILION, interface: GREEN, soluble: BLUE };

drawView("region_qmeanbrane", (rows) => {
  const getColour = (row) => REGION_COLOURS[row.region];
  const describeRow = (row) =>
    `${row.membrane_class}, ${row.region}: ${row.qmeanbrane.toFixed(3)}; ${formatEntryCount(row.entries)}`;
  const domain = d3.extent(
    rows.flatMap((row) => [row.lower_quartile - 0.02, row.qmeanbrane, row.upper_quartile + 0.02]),
  );
  const figures = groupBySize(rows, (row) => row.membrane_class).map(([title, group]) =>
    createPanel(title, formatEntryCount(d3.max(group, (row) => row.entries)), (width) =>
      createChart({
        width,
        height: 140,
        marginLeft: 62,
        marginTop: 4,
        marginBottom: 38,
        x: {
          domain,
          nice: true,
          grid: true,
          ticks: 5,
          label: "Predicted lDDT",
          labelAnchor: "center",
          labelArrow: false,
        },
        y: { domain: Object.keys(REGION_COLOURS), label: null, tickSize: 0 },
        marks: [
          Plot.ruleY(group, {
            y: "region",
            x1: "lower_quartile",
            x2: "upper_quartile",
            stroke: getColour,
            strokeWidth: 10,
            strokeOpacity: 0.3,
          }),
          Plot.dot(group, {
            y: "region",
            x: "qmeanbrane",
            r: 5,
            fill: getColour,
            ...createLinkChannels(describeRow),
          }),
        ],
      }),
    ),
  );
  return [createPanelGrid(420, ...figures)];
});

drawView("yearly_qmeanbrane", (rows) => {
  const formatLabel = (row) => `${getMethodName(row)}, ${row.membrane_class}`;
  const describeRow = (row) =>
    `${formatLabel(row)}, ${row.year}, ${row.region}: ${row.qmeanbrane.toFixed(3)}; ${formatEntryCount(row.entries)}`;
  const domain = d3.extent(rows, (row) => row.qmeanbrane);
  const figures = groupBySize(rows, formatLabel).map(([title, group]) =>
    createPanel(title, "", (width) =>
      createChart({
        width,
        height: 280,
        marginLeft: 48,
        marginRight: 64,
        // A strip for each region, since their means often coincide.
        fy: { domain: Object.keys(REGION_COLOURS), label: null, padding: 0.22 },
        marginTop: 8,
        marginBottom: 36,
        x: { ...createYearAxis(rows), labelAnchor: "center", labelArrow: false },
        y: {
          domain,
          nice: true,
          grid: true,
          ticks: 3,
          tickSize: 0,
          label: "Predicted lDDT",
          labelAnchor: "center",
          labelArrow: false,
        },
        marks: [
          Plot.frame({ anchor: "bottom", stroke: MUTED_COLOUR }),
          Plot.dot(group, {
            fy: "region",
            x: "year",
            y: "qmeanbrane",
            r: 3,
            fill: (row) => REGION_COLOURS[row.region],
            ...createLinkChannels(describeRow),
          }),
        ],
      }),
    ),
  );
  return [createPanelGrid(360, ...figures)];
});

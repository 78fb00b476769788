// Figure 1 of Chen & He (2018), and its tail.
"use strict";

// The paper's strokes: a hue for each resolution, dashed for the later entries.
const PAPER_STROKES = {
  "X-ray-1.5": [VERMILION],
  "EM-2-4-b2017": [BLUE],
  "EM-4-6-b2017": [GREEN],
  "EM-2-4-a2017": [BLUE, "5 3"],
  "EM-4-6-a2017": [GREEN, "5 3"],
};
const OTHER_STROKES = d3.cross(
  ["", "2 2", "8 2 2 2"],
  [TEXT_COLOUR, ORANGE, PURPLE, SKY],
  (dashes, colour) => [colour, dashes],
);

drawView("dataset_totals", (allRows) => {
  const rows = allRows.filter((row) => row.residues);
  if (!rows.length) return [];
  let otherCount = 0;
  const curves = rows.map(({ dataset, href, residues, bins }) => {
    const [stroke, strokeDasharray] = Object.hasOwn(PAPER_STROKES, dataset)
      ? PAPER_STROKES[dataset]
      : OTHER_STROKES[otherCount++ % OTHER_STROKES.length];
    const cumulativeCounts = d3.cumsum(bins);
    const points = bins.map((binCount, index) => ({
      dataset,
      href,
      bin: index / 10,
      density: (10 * binCount) / residues,
      over: 100 * (1 - cumulativeCounts[index] / residues),
    }));
    return { dataset, href, points, style: { stroke, strokeDasharray, strokeWidth: 1.6 } };
  });
  const createLines = (x, y, isVisible) =>
    curves.map(({ points, style }) =>
      Plot.line(points.filter(isVisible), {
        x,
        y,
        ...style,
        clip: true,
        href: "href",
        title: "dataset",
      }),
    );
  const getLayout = (width, maxScore) => ({
    width,
    height: 290,
    marginLeft: 52,
    marginTop: 10,
    marginBottom: 36,
    x: { domain: [0, maxScore], label: "HBOS", labelAnchor: "center", labelArrow: false, ticks: 8 },
  });
  const yAxisOptions = { grid: true, labelAnchor: "center", labelArrow: false };
  return [
    createLegend(
      ...curves.map(({ dataset, href, style }) =>
        createElement("a", { href }, createLegendSymbol(Plot.ruleY([0], style)), dataset),
      ),
    ),
    createPanelGrid(
      420,
      createPanel("Density", "as in the paper", (width) =>
        createChart({
          ...getLayout(width, 12),
          y: { ...yAxisOptions, label: "Probability density", ticks: 5, nice: true },
          marks: [
            Plot.ruleY([0], { stroke: MUTED_COLOUR }),
            createLines(
              (row) => row.bin - 0.05,
              "density",
              (row) => row.bin > 0,
            ),
          ],
        }),
      ),
      createPanel("The tail", "at every cutoff", (width) =>
        createChart({
          ...getLayout(width, 16),
          y: {
            ...yAxisOptions,
            type: "log",
            domain: [0.001, 100],
            ticks: [0.001, 0.01, 0.1, 1, 10, 100],
            tickFormat: (tick) => `${tick}`,
            label: "% of residues over the cutoff",
          },
          marks: [
            Plot.frame({ anchor: "bottom", stroke: MUTED_COLOUR }),
            Plot.ruleX([10], { stroke: MUTED_COLOUR, strokeDasharray: "2 3" }),
            createLines("bin", "over", (row) => row.over > 0),
          ],
        }),
      ),
    ),
  ];
});

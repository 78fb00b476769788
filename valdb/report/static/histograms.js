// A residue's five HBOS features, each on the reference's histogram for its type.
"use strict";

/** Convert `degrees` from the stored range [0, 360) to (-180, 180], as in Coot. */
function toSignedAngle(degrees) {
  return degrees > 180 ? degrees - 360 : degrees;
}

/** Draw the feature histograms of `residue`; clear them if it has no HBOS. */
function showHistograms(residue, data) {
  const grid = document.getElementById("histograms");
  grid.replaceChildren();
  if (!residue || residue.hbos === null) return;
  data.features.forEach((feature, index) => {
    const isAngle = feature.unit === "°";
    const value = isAngle ? toSignedAngle(residue[feature.name]) : residue[feature.name];
    const valueText = isAngle
      ? `${d3.format("d")(value)}°`
      : `${value.toFixed(2)}\u00a0${feature.unit}`;
    const term = residue[feature.term];
    const isRare = term > -Math.log10(data.rare_density);
    const caption = createElement(
      "figcaption",
      {},
      createElement("span", {}, `${feature.words} ${valueText}`),
      createElement("span", { className: isRare ? "rare" : "" }, term.toFixed(2)),
    );
    const plot = createElement("div");
    grid.append(createElement("figure", {}, caption, plot));
    const densities = data.histograms[residue.residue][index];
    drawResponsive(plot, (width) =>
      createHistogram(feature, densities, data.rare_density, value, isRare, width),
    );
  });
  const legend = `${residue.residue} in the reference, on a log scale that ends at 1/${1 / data.rare_density} of the peak. The line is this residue; its five terms add up to HBOS.`;
  grid.append(createElement("p", { className: "note" }, legend));
}

/** Return the histogram of `densities` from `minDensity` up, with a line at `value`. */
function createHistogram(feature, densities, minDensity, value, isRare, width) {
  const isAngle = feature.unit === "°";
  const binWidth = feature.bin_width;
  const commonBins = densities
    .map((density, index) => ({
      density,
      to: (isAngle ? toSignedAngle : Number)((index + 1) * binWidth),
    }))
    .filter((bin) => bin.density >= minDensity);
  const [low, high] = d3.extent([
    value,
    ...commonBins.flatMap((bin) => [bin.to - binWidth, bin.to]),
  ]);
  return createChart({
    width,
    height: 64,
    margin: 4,
    marginLeft: 12,
    marginRight: 10,
    marginBottom: 20,
    ariaLabel: `Reference histogram of ${feature.words}`,
    x: {
      domain: isAngle ? [-180, 180] : [low - 0.2, high + 0.2],
      ticks: isAngle ? [-180, 0, 180] : 3,
      tickFormat: "~f",
      tickSize: 3,
      label: null,
    },
    y: { type: "log", domain: [minDensity, 1], axis: null },
    marks: [
      Plot.rect(commonBins, {
        x1: (bin) => bin.to - binWidth,
        x2: "to",
        y1: minDensity,
        y2: "density",
        fill: "#a9bbcd",
        stroke: "#a9bbcd",
        strokeWidth: 0.4,
      }),
      Plot.frame({ anchor: "bottom", stroke: MUTED_COLOUR }),
      Plot.ruleX([value], { stroke: isRare ? RED : TEXT_COLOUR, strokeWidth: 2 }),
    ],
  });
}

// The Ramachandran plot of one class of residue at a time, over that class's contours.
"use strict";

const ANGLE_TICKS = [-180, -90, 0, 90, 180];
const CONTOUR_FILLS = ["#eaf1f8", "#c9dcef"]; // allowed, favoured
const MAX_PLOT_WIDTH = 480; // px
const PRINTED_PLOT_WIDTH = 215; // px, for three to a row
const MAX_CLICK_DISTANCE = 12; // px

class RamachandranPlot {
  /** `data` is from ramachandran_plot.py. `onSelect` receives the position of a clicked residue. */
  constructor(data, residues, onSelect) {
    this.points = decodeResidues(data.residues).map((point) => {
      const residue = residues[point.position];
      return { ...point, residue, isOutlier: Boolean(residue.outliers?.includes("ramachandran")) };
    });
    this.classes = data.classes.map((torsionClass, index) => ({
      ...torsionClass,
      points: this.points.filter((point) => point.torsion_class === index),
    }));
    this.onSelect = onSelect;
    this.container = document.getElementById("ramachandran-plot");
    this.classSelect = document.getElementById("ramachandran-class");
    for (const { name, points } of this.classes) {
      const outlierCount = d3.sum(points, (point) => point.isOutlier);
      const counts = `${points.length}, with ${outlierCount} outlier${outlierCount === 1 ? "" : "s"}`;
      this.classSelect.add(new Option(`${name} (${counts})`, name));
    }
    this.classSelect.addEventListener("change", () => this.#redraw());
    addEventListener("beforeprint", () => this.#renderForPrint());
    addEventListener("afterprint", () => this.#redraw());
    drawResponsive(this.container, (width) => this.#createChosenChart(width));
  }

  /** Circle the residue that `selection` names, if it is a single one, and show its class. */
  highlight({ first, last }) {
    const point = first === last ? this.points[first] : undefined;
    this.selectedPoint = point?.torsion_class >= 0 ? point : undefined;
    if (this.selectedPoint && point.torsion_class !== this.classSelect.selectedIndex) {
      this.classSelect.selectedIndex = point.torsion_class;
      this.#redraw();
    }
    this.#drawCursor(this.container.firstChild);
  }

  #redraw() {
    this.container.replaceChildren(this.#createChosenChart(this.container.clientWidth));
  }

  #renderForPrint() {
    const figures = this.classes.map((torsionClass, index) => {
      const caption = createElement("figcaption", {}, this.classSelect.options[index].text);
      return createElement("figure", {}, caption, this.#createChart(torsionClass, PRINTED_PLOT_WIDTH));
    });
    this.container.replaceChildren(...figures);
  }

  #createChosenChart(width) {
    const torsionClass = this.classes[this.classSelect.selectedIndex];
    return this.#drawCursor(this.#createChart(torsionClass, Math.min(width, MAX_PLOT_WIDTH)));
  }

  #createChart(torsionClass, width) {
    const axis = { domain: [-180, 180], ticks: ANGLE_TICKS, labelAnchor: "center", labelArrow: false };
    const svg = createChart({
      width,
      height: width - 8,
      marginTop: 8,
      marginRight: 12,
      marginBottom: 36,
      marginLeft: 40,
      x: { ...axis, label: "φ (°)" },
      y: { ...axis, label: "ψ (°)" },
      marks: [
        Plot.geo(traceContours(torsionClass), {
          fill: (_, index) => CONTOUR_FILLS[index],
          stroke: "#6f9cc6",
          className: "contours",
        }),
        Plot.frame({ stroke: MUTED_COLOUR }),
      ],
    });
    const [x, y] = ["x", "y"].map((name) => svg.scale(name).apply);
    const { points } = torsionClass;
    // One path for all points of a colour, since a ribosome has 10,000.
    for (const [isOutlier, stroke, diameter] of [
      [false, TEXT_COLOUR, points.length > 1000 ? 2 : 3.5],
      [true, RED, 7],
    ]) {
      const dots = points.filter((point) => point.isOutlier === isOutlier);
      d3.select(svg)
        .append("path")
        .attr("d", dots.map(({ phi, psi }) => `M${x(phi)},${y(psi)}h0`).join(""))
        .attr("stroke", stroke)
        .attr("stroke-width", diameter)
        .attr("stroke-linecap", "round");
    }
    svg.addEventListener("click", (event) => {
      const [clickX, clickY] = d3.pointer(event, svg);
      const getDistance = ({ phi, psi }) => Math.hypot(x(phi) - clickX, y(psi) - clickY);
      const point = d3.least(points, getDistance);
      if (!point || getDistance(point) > MAX_CLICK_DISTANCE) return;
      this.onSelect(point.position);
      showInspector();
    });
    return svg;
  }

  #drawCursor(svg) {
    const isShown = this.selectedPoint?.torsion_class === this.classSelect.selectedIndex;
    d3.select(svg)
      .selectAll(".cursor")
      .data(isShown ? [this.selectedPoint] : [])
      .join("circle")
      .attr("class", "cursor")
      .attr("cx", ({ phi }) => svg.scale("x").apply(phi))
      .attr("cy", ({ psi }) => svg.scale("y").apply(psi))
      .attr("r", 7)
      .attr("fill", "none")
      .attr("stroke", ORANGE)
      .attr("stroke-width", 3);
    return svg;
  }
}

/** Return the GeoJSON polygons, in degrees, where `grid` exceeds each percentile of `levels`. */
function traceContours({ grid, levels }) {
  if (!grid) return [];
  const values = decodeFixedPoint(grid);
  const size = Math.sqrt(values.length);
  const toDegrees = d3.scaleLinear([0.5, size - 0.5], [-180, 180]).clamp(true);
  const contours = d3.contours().size([size, size]).thresholds(levels.map(Math.log10))(values);
  return contours.map(({ type, coordinates }) => ({
    type,
    coordinates: coordinates.map((polygon) =>
      polygon.map((ring) => ring.map((point) => point.map(toDegrees))),
    ),
  }));
}

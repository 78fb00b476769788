// Per-residue score tracks: colour scales, charts, and selection by pointer or keyboard.
"use strict";

const UNSCORED_COLOUR = "#e8ebee";
const AXIS_HEIGHT = 18; // px, for the residue numbers
const REGION_SHADES = { core: "#e4dfcd", interface: "#f3f0e6" };

// Each palette darkens monotonically away from its neutral value, so hue is never the only cue.
const SEQUENTIAL_PALETTE = ["#b9c7d6", "#b9c7d6", "#ecc15a", "#e8842a", "#c22f1c", "#5e0b25"];
const DIVERGING_PALETTE = ["#8f3800", "#ee8f2e", "#d3d3cf", "#5a9fd4", "#123f85"];
const COLOURINGS = {
  difference: createColouring("Difference", [-0.2, -0.1, 0, 0.1, 0.2], DIVERGING_PALETTE),
};

/** Add a colouring to `COLOURINGS` for each display range in `scales`. */
function registerColourings(scales) {
  for (const [score, { title, maximum, good_direction, threshold, decimals }] of Object.entries(scales)) {
    const sequentialDomain = [0, 0.4, 0.6, 0.8, 1, 1.4].map((fraction) => fraction * threshold);
    const divergingDomain = [-1, -0.5, 0, 0.5, 1].map(
      (side) => threshold + side * (maximum - threshold),
    );
    const integerTicks = decimals ? undefined : d3.range(sequentialDomain.at(-1));
    COLOURINGS[score] =
      good_direction === "low"
        ? {
            ...createColouring(title, sequentialDomain, SEQUENTIAL_PALETTE, integerTicks),
            isPerResidue: true,
          }
        : createColouring(title, divergingDomain, DIVERGING_PALETTE);
  }
}

/** Return the colour function and the legend factory that map `domain` to `range`. */
function createColouring(label, domain, range, ticks = domain) {
  const scale = d3.scaleLinear(domain, range).clamp(true);
  return {
    getColour: (value) => (value === null ? UNSCORED_COLOUR : d3.color(scale(value)).formatHex()),
    createLegend: () =>
      Plot.legend({
        color: { type: "linear", domain, range, label },
        ticks,
        tickFormat: d3.format("~g"),
        width: 190,
        height: 44,
        marginLeft: 8,
        marginRight: 8,
        style: { fontFamily: "inherit" },
      }),
  };
}

/** Decode `columns` into residues, each with its `position`. */
function decodeResidues(columns) {
  return decodeRows(columns).map((residue, position) => Object.assign(residue, { position }));
}

/** Decode `columns`, as as_html.py encodes them, into one object per row. */
function decodeRows(columns) {
  const rows = [];
  for (const [name, column] of Object.entries(columns)) {
    const decode = column.runs ? decodeRunLengths : decodeFixedPoint;
    const values = Array.isArray(column) ? column : decode(column);
    values.forEach((value, index) => ((rows[index] ??= {})[name] = value));
  }
  return rows;
}

function decodeRunLengths({ values, runs }) {
  return values.flatMap((value, index) => Array(runs[index]).fill(value));
}

/** Decode base64 fixed-point integers. The minimum integer is null. */
function decodeFixedPoint({ bits, decimals, packed }) {
  const integers = new (bits === 16 ? Int16Array : Int32Array)(decodeBase64(packed).buffer);
  return Array.from(integers, (integer) =>
    integer === -(2 ** (bits - 1)) ? null : integer / 10 ** decimals,
  );
}

/** Decode the `ResidueId` of a residue that is not an amino acid. */
function decodeComponent([chain, number, insertion, residue]) {
  return { chain, number, insertion, residue };
}

/** Return a string that identifies `component`, if any. */
function getComponentKey(component) {
  return (
    component &&
    JSON.stringify([component.chain, component.number, component.insertion, component.residue])
  );
}

function formatResidue(residue) {
  return `${residue.residue} ${residue.number}${residue.insertion}`;
}

function formatRange(first, last) {
  return first === last
    ? formatResidue(first)
    : `${formatResidue(first)} to ${formatResidue(last)}`;
}

/** Return the `score` of `residue` as text, or the reason why it has none. */
function formatScore(residue, score, { title, reason, decimals }) {
  if (residue[score] === null) return `No ${title}: ${residue[reason]}`;
  return `${title} ${residue[score].toFixed(decimals)}`;
}

/** Return a chart of `marks` along `chain`, shaded by region; `hasAxis` adds residue numbers. */
function createTrackChart(chain, { width, height, y, marks, hasAxis }) {
  const first = chain[0].position;
  const step = Math.max(1, d3.tickStep(0, chain.length, width / 70));
  const roundPositions = chain
    .filter((residue) => residue.number % step === 0 && !residue.insertion)
    .map((residue) => residue.position);
  const tickPositions = roundPositions.filter(
    (position, index) => !index || position - roundPositions[index - 1] >= step * 0.6,
  );
  const runs = [];
  for (const { region, position } of chain) {
    if (runs.at(-1)?.region === region) runs.at(-1).end = position + 0.5;
    else runs.push({ region, start: position - 0.5, end: position + 0.5 });
  }
  return createChart({
    width,
    height: height + (hasAxis ? AXIS_HEIGHT : 0),
    marginTop: 6,
    marginLeft: 48,
    marginRight: 8,
    marginBottom: hasAxis ? 26 : 8,
    x: {
      domain: [first - 0.5, first + chain.length - 0.5],
      axis: hasAxis ? "bottom" : null,
      ticks: tickPositions,
      tickFormat: (position) => `${chain[position - first].number}`,
      label: null,
    },
    y: { labelAnchor: "center", labelArrow: false, tickSize: 3, ...y },
    marks: [
      Plot.rect(
        runs.filter((run) => run.region in REGION_SHADES),
        { x1: "start", x2: "end", fill: (run) => REGION_SHADES[run.region] },
      ),
      marks,
    ],
  });
}

/** Return one bar per residue that has `score`, located at the residue's field `x`. */
function createScoreBars(residues, score, x = "position") {
  return Plot.rect(
    residues.filter((residue) => residue[score] !== null),
    {
      x1: (residue) => residue[x] - 0.5,
      x2: (residue) => residue[x] + 0.5,
      y1: 0,
      y2: score,
      fill: (residue) => COLOURINGS[score].getColour(residue[score]),
      stroke: (residue) => COLOURINGS[score].getColour(residue[score]),
      strokeWidth: 0.4,
    },
  );
}

function getScoreChartHeight({ decimals }) {
  return decimals ? 88 : 70;
}

/** Return the track of `score`: a line if high values are good, bars if low values are good. */
function createScoreChart(chain, score, scale, { width, hasAxis, tickedResidues }) {
  const { title, maximum, good_direction, threshold } = scale;
  const channels = { x: "position", y: score };
  const fill = (residue) => COLOURINGS[score].getColour(residue[score]);
  const outliers = chain.filter((residue) => residue[score] > threshold);
  const marks =
    good_direction === "low"
      ? [createScoreBars(chain, score), Plot.dot(outliers, { ...channels, r: 2.5, fill })]
      : [Plot.line(chain, { ...channels, stroke: BLUE, strokeWidth: 1.3 })];
  return createTrackChart(chain, {
    width,
    height: getScoreChartHeight(scale),
    hasAxis,
    y: {
      domain: [tickedResidues?.length ? -maximum / 8 : 0, maximum],
      ticks: good_direction === "low" ? [0, threshold] : [0, threshold, maximum],
      tickFormat: d3.format("~f"), // Plot would round a format string to the tick spacing
      label: title,
    },
    marks: [
      Plot.ruleY([threshold], { stroke: MUTED_COLOUR, strokeDasharray: "3 3" }),
      marks,
      Plot.ruleX(tickedResidues ?? [], {
        x: "position",
        y1: -maximum / 30,
        y2: -maximum / 8,
        stroke: TEXT_COLOUR,
      }),
      Plot.ruleY([0], { stroke: MUTED_COLOUR }),
    ],
  });
}

/** The charts of one chain, drawn when first visible, since an entry may have 1,000 chains. */
class Track {
  /** `height` is reserved for the charts, so that drawing them moves no other track. */
  constructor(label, chain, draw, onSelect, height) {
    this.first = chain[0].position;
    this.last = chain.at(-1).position;
    this.draw = draw;
    this.element = createElement("div", {
      className: "track",
      tabIndex: 0,
      role: "application",
      ariaLabel: `${label}. Left and right arrow keys step through its residues; with Shift, by ten.`,
    });
    this.element.style.setProperty("--track-height", `${height + AXIS_HEIGHT}px`);
    this.details = createElement("div", { className: "track-details" });
    this.section = createElement(
      "section",
      {},
      createElement("h3", {}, label),
      this.element,
      this.details,
    );
    const container = document.getElementById("tracks");
    container.append(this.section);
    const clampPosition = (position) =>
      Math.max(this.first, Math.min(this.last, Math.round(position)));
    this.element.addEventListener("click", (event) => {
      const svg = event.target.closest("svg");
      if (!svg) return;
      onSelect(clampPosition(svg.scale("x").invert(d3.pointer(event, svg)[0])));
      this.details.scrollIntoView({ block: "nearest" });
    });
    this.element.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key] * (event.shiftKey ? 10 : 1);
      if (!step) return;
      event.preventDefault();
      onSelect(
        clampPosition(this.highlightedRange ? this.highlightedRange.first + step : this.first),
      );
    });
    const onIntersection = (changes) =>
      changes.some((change) => change.isIntersecting) && this.#drawOnce();
    new IntersectionObserver(onIntersection, { root: container, rootMargin: "300px" }).observe(
      this.element,
    );
    addEventListener("beforeprint", () => this.#drawOnce());
  }

  /** Highlight a range. On narrow screens, `detailNodes` are repeated below the charts. */
  highlight({ first, last }, detailNodes = []) {
    this.highlightedRange = first >= this.first && first <= this.last ? { first, last } : undefined;
    for (const svg of this.element.children) this.#drawCursor(svg);
    this.details.replaceChildren();
    if (!this.highlightedRange || !detailNodes.length) return;
    const button = createElement(
      "button",
      { type: "button", onclick: showInspector },
      "See it in 3D",
    );
    this.details.append(...detailNodes.map((node) => node.cloneNode(true)), button);
  }

  reveal() {
    this.#drawOnce();
    scrollWithin(this.section.parentElement, this.section);
  }

  #drawOnce() {
    if (this.element.firstChild) return;
    drawResponsive(this.element, (width) =>
      [this.draw(width)].flat().map((svg) => this.#drawCursor(svg)),
    );
  }

  #drawCursor(svg) {
    const [bottom, top] = svg.scale("y").range;
    const x = svg.scale("x").apply;
    d3.select(svg)
      .selectAll(".cursor")
      .data(this.highlightedRange ? [this.highlightedRange] : [])
      .join("path")
      .attr("class", "cursor")
      .attr("stroke", TEXT_COLOUR)
      .attr("fill", `${SKY}30`)
      .attr("d", ({ first, last }) => `M${x(first)},${top - 4}V${bottom}H${x(last)}V${top - 4}`);
    return svg;
  }
}

/** Scroll `container` to show `target`. Unlike scrollIntoView, the page does not scroll. */
function scrollWithin(container, target) {
  const [containerRect, targetRect] = [container, target].map((node) =>
    node.getBoundingClientRect(),
  );
  if (targetRect.top < containerRect.top || targetRect.bottom > containerRect.bottom) {
    container.scrollTop +=
      targetRect.top -
      containerRect.top -
      Math.max(0, (containerRect.height - targetRect.height) / 2);
  }
}

/** Scroll the 3D view into the viewport, which only narrow screens need. */
function showInspector() {
  document.getElementById("inspector").scrollIntoView({ block: "nearest" });
}

/** Call `onSelect` with a clicked row's `data-component`, or its `data-first` to `data-last`. */
function addRowListeners(onSelect) {
  for (const row of document.querySelectorAll("[data-first], [data-component]")) {
    row.addEventListener("click", () => {
      const { first, last = first, component } = row.dataset;
      const selection = component
        ? { component: decodeComponent(JSON.parse(component)) }
        : { first: Number(first), last: Number(last) };
      onSelect(selection, row.dataset);
      row.ariaCurrent = "true";
      showInspector();
    });
  }
}

function clearSelectedRow() {
  document.querySelector('[aria-current="true"]')?.removeAttribute("aria-current");
}

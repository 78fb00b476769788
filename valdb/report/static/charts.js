// Shared by all charts: page data, colours and responsive drawing.
"use strict";

const TEXT_COLOUR = "#1b2733";
const MUTED_COLOUR = "#55636f";
// Okabe and Ito's colours, which colour-blind readers can tell apart.
const BLUE = "#0072b2";
const SKY = "#56b4e9";
const GREEN = "#009e73";
const ORANGE = "#e69f00";
const VERMILION = "#d55e00";
const PURPLE = "#cc79a7";
const RED = "#c22f1c";

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** Return a `Response` with the gzipped and base64-encoded content of the element `id`. */
function decompressElement(id) {
  const bytes = decodeBase64(document.getElementById(id).textContent);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Return the JSON data that the page embeds. */
function loadPageData() {
  return decompressElement("data").json();
}

/** Create a `tag` element. String `children` are inserted as text, never as markup. */
function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createChart(options) {
  return Plot.plot({
    style: { fontFamily: "inherit", fontSize: "11px", overflow: "visible" },
    ...options,
  });
}

/** Fill `container` with `draw(width)`, and redraw whenever its width changes. */
function drawResponsive(container, draw) {
  let drawnWidth;
  const redraw = () => {
    const width = container.clientWidth;
    if (width && width !== drawnWidth)
      container.replaceChildren(...[draw((drawnWidth = width))].flat());
  };
  redraw();
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(container);
}

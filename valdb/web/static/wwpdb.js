// Where HBOS and wwPDB's validation reports agree.
"use strict";

drawView("wwpdb_totals", (rows) => {
  const kinds = {
    hbos_only: ["HBOS only", VERMILION],
    both_flag: ["Both", TEXT_COLOUR],
    wwpdb_only: ["wwPDB only", SKY],
  };
  const figures = rows.map((row) => {
    const bars = Object.entries(kinds).map(([kind, [label, fill]]) => ({
      label,
      fill,
      residues: row[`distinct_${kind}`],
      href: row.href.replace("wwpdb=compared", `wwpdb=${kind}`),
    }));
    return createPanel(
      getMethodName(row),
      `${formatEntryCount(row.entries)}, ${formatCount(row.distinct_residues)} residues`,
      (width) =>
        createChart({
          width,
          height: 96,
          margin: 2,
          marginLeft: 84,
          marginRight: 64,
          x: { axis: null, domain: [0, d3.max(bars, (bar) => bar.residues) || 1] },
          y: { domain: bars.map((bar) => bar.label), label: null, tickSize: 0, padding: 0.3 },
          marks: [
            Plot.barX(bars, {
              x: "residues",
              y: "label",
              fill: "fill",
              href: "href",
              ariaHidden: true,
            }),
            Plot.text(bars, {
              x: "residues",
              y: "label",
              text: (bar) => formatCount(bar.residues),
              textAnchor: "start",
              dx: 5,
              ...createLinkChannels((bar) => `${bar.label}: ${formatCount(bar.residues)} residues`),
            }),
          ],
        }),
    );
  });
  return [createPanelGrid(360, ...figures)];
});

// Anomaly rates by residue type and by feature, as a heat map.
"use strict";

const FEATURE_NAMES = { d_block: "block", d_sc: "side ch.", phi: "φ", psi: "ψ", chi1: "χ1" };
const MIN_GROUP_RESIDUES = 2000; // smaller groups are omitted, unless all are smaller

drawView("anomaly_kinds", (allRows) => {
  const totals = allRows.filter((row) => row.kind === "feature");
  const largeTotals = totals.filter((row) => row.residues >= MIN_GROUP_RESIDUES);
  const groupNames = new Set((largeTotals.length ? largeTotals : totals).map(formatGroupName));
  const rows = allRows.filter((row) => groupNames.has(formatGroupName(row)));
  const saturationRate = d3.quantile(rows, 0.98, (row) => row.pct_over_10) || 1;
  const computeShade = (row) => Math.min(1, Math.sqrt(row.pct_over_10 / saturationRate));
  const getKindName = (row) => FEATURE_NAMES[row.name] ?? row.name;
  const kinds = d3
    .sort(
      rows,
      (row) => row.kind === "feature",
      (row) => (row.kind === "feature" ? 0 : row.name),
    )
    .map(getKindName);
  const describeRow = (row) =>
    `${formatGroupName(row)}, ${row.kind_name}: ${formatCount(row.over_10)} of ${formatCount(row.residues)} residues`;
  const draw = (width) => {
    const isWide = width > 900;
    const groupAxis = { domain: [...groupNames], label: null, tickSize: 0, padding: 0.06 };
    const kindAxis = {
      domain: kinds.toSpliced(kinds.indexOf(FEATURE_NAMES.d_block), 0, ""),
      label: null,
      tickSize: 0,
      padding: 0.06,
    };
    const channels = isWide
      ? { x: getKindName, y: formatGroupName }
      : { x: formatGroupName, y: getKindName };
    return createChart({
      width,
      marginRight: isWide ? 0 : 16,
      marginBottom: 4,
      ...(isWide
        ? {
            height: 28 + 34 * groupNames.size,
            marginLeft: 112,
            marginTop: 24,
            x: { ...kindAxis, axis: "top" },
            y: groupAxis,
          }
        : {
            height: 640,
            marginLeft: 50,
            marginTop: 90,
            x: { ...groupAxis, axis: "top", tickRotate: -60 },
            y: kindAxis,
          }),
      marks: [
        Plot.cell(rows, {
          ...channels,
          fill: (row) => d3.interpolateBlues(0.04 + 0.96 * computeShade(row)),
          rx: 2,
          ...createLinkChannels(describeRow),
        }),
        Plot.text(rows, {
          ...channels,
          text: (row) => (row.over_10 ? row.pct_over_10.toFixed(2) : "0"),
          fill: (row) => (computeShade(row) > 0.62 ? "white" : TEXT_COLOUR),
          pointerEvents: "none",
          ariaHidden: true,
        }),
      ],
    });
  };
  return [createPanelGrid(2000, createPanel("% of residues", "", draw))];
});

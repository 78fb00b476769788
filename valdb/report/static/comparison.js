// The comparison page: the baseline's scores, each other model's difference, and one model in 3D.
"use strict";

const DIFFERENCE_CHART_HEIGHT = 92; // px
const MAX_UNABBREVIATED_NAME_LENGTH = 30;

/** Return `names`, without the words that all of them start with if any is long. */
function abbreviateNames(names) {
  const wordLists = names.map((name) => name.match(/[^_./ -]*[_./ -]|[^_./ -]+/g));
  const start = d3.transpose(wordLists).findIndex((words) => new Set(words).size > 1);
  const isLong = names.some((name) => name.length > MAX_UNABBREVIATED_NAME_LENGTH);
  // One shared word stays, such as "rank" before its number.
  return isLong && start > 1 ? wordLists.map((words) => `…${words.slice(start - 1).join("")}`) : names;
}

loadPageData().then(async (data) => {
  const models = data.models.map((model) => ({
    ...model,
    residues: decodeResidues(model.residues),
  }));
  const [baseline] = models;
  registerColourings(data.scales);
  const modelSelect = document.getElementById("model");
  const shortNames = abbreviateNames(models.map((model) => model.entry));
  for (const [index, { entry }] of models.entries())
    Object.assign(modelSelect.options[index], { value: entry, title: entry, text: shortNames[index] });
  const maxDifference = d3.max(models, (model) =>
    d3.max(model.residues, (residue) => Math.abs(residue.difference)),
  );
  const axisLimit = Math.max(0.1, Math.ceil(maxDifference * 10) / 10);
  const molecule = new MoleculeView((position) =>
    selectRange(modelSelect.selectedIndex, { first: position, last: position }),
  );
  const chains = d3.group(baseline.residues, (residue) => residue.chain);
  let chosenColouring = molecule.defaultScore;
  document.getElementById("colouring").addEventListener("change", () => {
    chosenColouring = molecule.score;
  });
  let currentModel;
  let baselineSelection = {};

  const tracks = [...chains].flatMap(([name, chain]) =>
    models.map((model, index) => {
      const label = chains.size > 1 ? `${shortNames[index]}, chain ${name}` : shortNames[index];
      const draw = (width) =>
        index
          ? createDifferenceChart(model, chain, width)
          : createScoreChart(chain, "quality", data.scales.quality, { width, hasAxis: true });
      const onSelect = (position) => selectBaselineRange(index, { first: position, last: position });
      return { index, track: new Track(label, chain, draw, onSelect, DIFFERENCE_CHART_HEIGHT) };
    }),
  );

  /** Return the chart of `model`'s score differences along the baseline's `chain`. */
  function createDifferenceChart(model, chain, width) {
    const matched = model.residues.filter(
      (residue) => baseline.residues[residue.counterpart]?.chain === chain[0].chain,
    );
    return createTrackChart(chain, {
      width,
      height: DIFFERENCE_CHART_HEIGHT,
      hasAxis: true,
      y: {
        domain: [-axisLimit, axisLimit],
        ticks: [-axisLimit, 0, axisLimit],
        tickFormat: (tick) => (tick ? d3.format("+.1f")(tick) : "0"),
        label: "Difference",
      },
      marks: [
        createScoreBars(matched, "difference", "counterpart"),
        Plot.ruleY([0], { stroke: MUTED_COLOUR }),
      ],
    });
  }

  /** Select the residues of model `index` that match the range `baselineRange`. */
  function selectBaselineRange(index, baselineRange) {
    const [first, last] = [baselineRange.first, baselineRange.last].map(
      (position) =>
        models[index].residues.find((residue) => residue.counterpart === position)?.position,
    );
    selectRange(index, first <= last ? { first, last } : {}, baselineRange);
  }

  /** Show `selection` of model `index` in the details panel, the tracks and the 3D view. */
  function selectRange(index, selection, baselineRange) {
    const model = models[index];
    const [first, last] = [model.residues[selection.first], model.residues[selection.last]];
    baselineSelection = baselineRange ?? {
      first: first?.counterpart ?? undefined,
      last: last?.counterpart,
    };
    clearSelectedRow();
    const detailNodes = describeRange(first, last);
    document.getElementById("residue").replaceChildren(...detailNodes);
    for (const { index: modelIndex, track } of tracks) {
      track.highlight(baselineSelection, modelIndex === index ? detailNodes : []);
      if (modelIndex === index && track.highlightedRange) track.reveal();
    }
    if (currentModel === model) return molecule.focus(selection);
    currentModel = model;
    modelSelect.selectedIndex = index;
    // The baseline has no difference from itself.
    molecule.setColouring(model === baseline ? "quality" : chosenColouring);
    molecule.selection = selection;
    molecule.show(model.scene, model.residues);
  }

  /** Return the nodes that describe the range from `residue` to `last`. */
  function describeRange(residue, last) {
    if (!residue) {
      const isAbsent = baselineSelection.first !== undefined;
      return [
        createElement(
          "p",
          { className: isAbsent ? "note" : "note placeholder" },
          isAbsent
            ? "This model lacks that residue."
            : "Choose a residue on a track to see it in that model.",
        ),
      ];
    }
    const heading = createElement(
      "h2",
      {},
      `${formatRange(residue, last)}, chain ${residue.chain}`,
    );
    if (last !== residue) return [heading];
    const details = [formatScore(residue, "quality", data.scales.quality), residue.region];
    if (residue.difference !== null)
      details.push(`difference ${d3.format("+.2f")(residue.difference)}`);
    return [
      heading,
      createElement("p", { className: "note" }, details.filter(Boolean).join(" · ")),
    ];
  }

  modelSelect.addEventListener("change", () =>
    selectBaselineRange(modelSelect.selectedIndex, baselineSelection),
  );
  addRowListeners((selection, { model }) => selectRange(Number(model), selection));
  selectRange(Math.min(1, models.length - 1), {});
});

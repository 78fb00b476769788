// The entry page: shows the selected residue or finding in 3D, on tracks and on histograms.
"use strict";

async function fetchScene(url) {
  const response = await fetch(url);
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}

/** Split `items` into consecutive arrays of `sizes`. */
function splitBySizes(items, sizes) {
  let start = 0;
  return sizes.map((size) => items.slice(start, (start += size)));
}

/** Point the findings' download link at the CSV file that the page embeds, if it does. */
async function linkEmbeddedFindings() {
  if (!document.getElementById("findings-csv")) return;
  const blob = await decompressElement("findings-csv").blob();
  document.querySelector("#findings .download").href = URL.createObjectURL(blob);
}

Promise.all([loadPageData(), linkEmbeddedFindings()]).then(async ([data]) => {
  const scene = typeof data.scene === "string" ? fetchScene(data.scene) : data.scene;
  const residues = decodeResidues(data.residues);
  const chains = d3.group(residues, (residue) => residue.chain);
  registerColourings(data.scales);
  data.scales.hbos.threshold = data.cutoff;
  const scores = Object.entries(data.scales).filter(
    ([score]) => score === "hbos" || residues.some((residue) => residue[score] !== null),
  );
  for (const [score, scale] of scores) {
    const maxScore = d3.max(residues, (residue) => residue[score]) ?? 0;
    if (scale.good_direction === "low") scale.maximum = Math.max(1.2 * scale.threshold, maxScore);
  }
  const detailsPanel = document.getElementById("residue");
  const placeholderNodes = [...detailsPanel.children];
  const chainSelect = document.getElementById("chain");
  const residueInput = document.getElementById("residue-search");
  const molecule = new MoleculeView(selectResidue, (component) => applySelection({ component }));
  const allFindings = decodeRows(data.findings);
  for (const finding of allFindings) {
    for (const name in finding) finding[name] ??= undefined;
    finding.component &&= decodeComponent(finding.component);
    finding.partner_component &&= decodeComponent(finding.partner_component);
  }
  const findingGroups = splitBySizes(splitBySizes(allFindings, data.copies), data.group_sizes);
  const findingList = new FindingList(findingGroups, {
    getEnds,
    definitions: data.definitions,
    onSelect: selectFinding,
    onChange: updateUrlFragment,
  });
  const fit = data.fit_score && { ...data.scales[data.fit_score], score: data.fit_score };
  const sequence = residues.length ? new SequenceStrip(data.letters, fit, selectResidue) : undefined;
  let ramachandranPlot;
  /**
   * A finding, a range of residue positions `{ first, last }`, a `{ component }`, a `{ chain }`
   * without amino acids, or {} for the entire model.
   */
  let selection = {};

  const chainNames = new Set([...chains.keys(), ...data.component_chains]);
  for (const name of chainNames) chainSelect.add(new Option(`Chain ${name}`, name));
  const tracks = [...chains].map(([name, chain]) => createChainTrack(name, chain));

  /** Return a track with one chart per score that has values in `chain`. */
  function createChainTrack(name, chain) {
    const outliers = chain.filter((residue) => residue.wwpdb_rank);
    const chainScores = scores.filter(
      ([score], index) => !index || chain.some((residue) => residue[score] !== null),
    );
    const draw = (width) =>
      chainScores.map(([score, scale], index) =>
        createScoreChart(chain, score, scale, {
          width,
          hasAxis: index === chainScores.length - 1,
          tickedResidues: index ? [] : outliers,
        }),
      );
    const height = d3.sum(chainScores, ([, scale]) => getScoreChartHeight(scale));
    return new Track(`Chain ${name}`, chain, draw, selectResidue, height);
  }

  function selectFinding(finding) {
    applySelection(finding, data.colouring_of_kind[finding.kind]);
  }

  function selectResidue(position) {
    applySelection(position === undefined ? {} : { first: position, last: position });
  }

  /** Show `newSelection` in the list, the details panel, the charts, the 3D view and the URL. */
  function applySelection(newSelection, colouring) {
    selection = newSelection;
    const residue = residues[newSelection.first];
    clearSelectedRow();
    findingList.highlight(newSelection);
    const detailNodes = describeSelection(newSelection);
    detailsPanel.replaceChildren(...(detailNodes.length ? detailNodes : placeholderNodes));
    showHistograms(
      newSelection.first === newSelection.last && !newSelection.atoms ? residue : undefined,
      data,
    );
    for (const track of tracks) track.highlight(newSelection, detailNodes);
    tracks.find((track) => track.highlightedRange)?.reveal();
    if (chainNames.has(getChain(newSelection))) chainSelect.value = getChain(newSelection);
    showSequence();
    ramachandranPlot?.highlight(newSelection);
    molecule.focus(newSelection, colouring);
    updateUrlFragment();
  }

  /** Show the sequence of the selected chain. A chain without amino acids keeps the last one. */
  function showSequence() {
    sequence?.show(chains.get(chainSelect.value) ?? sequence.chain, selection);
  }

  /** Return the first and the last residue of a selection; undefined for the whole model. */
  function getEnds({ first, last, component }) {
    return component ? [component, component] : [residues[first], residues[last]];
  }

  function getChain({ first, component, chain }) {
    return (component ?? residues[first])?.chain ?? chain;
  }

  /** Return the nodes that describe `range`, which may be any selection. */
  function describeSelection(range) {
    const { first, last, kind, component, chain } = range;
    const residue = residues[first];
    const [from, to] = getEnds(range);
    const rangeLabel = from && `${formatRange(from, to)}, chain ${from.chain}`;
    const heading = rangeLabel ?? (kind ? "The whole model" : chain && `Chain ${chain}`);
    const key = getComponentKey(component);
    const rangeFindings = findingList.findings.filter((finding) =>
      component
        ? [finding.component, finding.partner_component].map(getComponentKey).includes(key)
        : residue && finding.first === first && finding.last === last,
    );
    const findings = kind ? [range] : rangeFindings;
    return [
      heading && createElement("h2", {}, heading),
      ...findings.map(describeFinding),
      kind && createElement("p", { className: "note" }, data.definitions[kind]),
      residue &&
        first === last &&
        createElement("p", { className: "note" }, listResidueDetails(residue).join(" · ")),
    ].filter(Boolean);
  }

  function describeFinding(finding) {
    const nodes = formatFinding(finding, [finding.severity, finding.support]);
    return createElement("p", { className: `finding ${finding.severity}` }, ...nodes);
  }

  /** Return the scores, region and outliers of `residue`, as strings. */
  function listResidueDetails(residue) {
    const sources = Object.entries(data.outlier_columns).filter(([, [rank]]) => residue[rank] !== null);
    return [
      ...scores
        .filter(([score]) => !sources.some(([, [rank]]) => rank === score))
        .map(([score, scale]) => formatScore(residue, score, scale)),
      residue.qmeanbrane !== null && residue.region,
      ...sources.map(([heading, [, kinds]]) => `${heading}: ${residue[kinds] || "none"}`),
    ].filter(Boolean);
  }

  /** Return the URL parameters of `range`, as author IDs, which survive rescoring. */
  function encodeSelection(range) {
    const { first, last, kind, component, altloc, atoms, partner_component } = range;
    const partner = partner_component ?? residues[range.partner];
    const parameters = {
      chain: getChain(range),
      residue: formatResidueNumber(component ?? residues[first]),
      to: last === first ? undefined : formatResidueNumber(residues[last]),
      component: component?.residue,
      conformer: altloc,
      finding: kind,
      // A component may have several chiral centres, each with a finding.
      atom: component && kind === "chirality" ? atoms : undefined,
      with:
        partner &&
        [partner.chain, formatResidueNumber(partner), partner_component?.residue]
          .filter((part) => part !== undefined)
          .join("-"),
    };
    return new URLSearchParams(
      Object.entries(parameters).filter(([, value]) => value !== undefined),
    );
  }

  function updateUrlFragment() {
    const parameters = encodeSelection(selection);
    if (molecule.score !== molecule.defaultScore) parameters.set("colour", molecule.score);
    for (const [name, value] of Object.entries(findingList.state))
      if (value !== DEFAULT_LIST_STATE[name]) parameters.set(name, value);
    history.replaceState(
      null,
      "",
      parameters.size ? `#${parameters}` : location.href.split("#")[0],
    );
  }

  /** Restore the selection, colouring, list state and section from the URL fragment. */
  function applyUrlFragment() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    const defaults = { ...DEFAULT_LIST_STATE, colour: undefined, section: undefined };
    const { colour, section, ...listState } = { ...defaults, ...Object.fromEntries(parameters) };
    for (const name in defaults) parameters.delete(name);
    findingList.state = listState;
    const finding = findingList.findings.find(
      (candidate) =>
        candidate.kind === listState.finding && `${encodeSelection(candidate)}` === `${parameters}`,
    );
    const range = finding ?? decodeSelection(parameters);
    if (Object.keys(range).length || colour) {
      applySelection(range, colour ?? molecule.defaultScore);
      // A selection moves the list to its own page, unless the URL names another.
      if (![DEFAULT_LIST_STATE.page, findingList.state.page].includes(listState.page))
        findingList.state = listState;
      updateUrlFragment();
    }
    document.getElementById(section)?.scrollIntoView();
  }

  /** Return the component, range or chain that the URL `parameters` name, or {}. */
  function decodeSelection(parameters) {
    const [chain, name] = [parameters.get("chain"), parameters.get("component")];
    const [, number, insertion] = parameters.get("residue")?.match(/^(-?\d+)(.?)$/) ?? [];
    if (name && number) return { component: decodeComponent([chain, +number, insertion, name]) };
    const [first, last = first] = ["residue", "to"].map((end) =>
      findPosition(chain, parameters.get(end)),
    );
    if (first !== undefined) return { first, last };
    return chainNames.has(chain) && !chains.has(chain) ? { chain } : {};
  }

  /** Return the position of the amino acid `number` in `chain`, or undefined. */
  function findPosition(chain, number) {
    return chains.get(chain)?.find((residue) => formatResidueNumber(residue) === number)?.position;
  }

  /** Return the result of `searchResidue`, with a `selection` if there is a match. */
  function findSelection(query) {
    const candidates = [...residues, ...molecule.components];
    const { residue, message } = searchResidue(query, candidates, chainSelect.value);
    if (!residue) return { message };
    const { position } = residue;
    return {
      selection: position < residues.length ? { first: position, last: position } : { component: residue },
    };
  }

  function getChainSelection(name) {
    const chain = chains.get(name);
    return chain ? { first: chain[0].position, last: chain.at(-1).position } : { chain: name };
  }

  // On a chain change, select the same finding, else the same residue, else the entire chain.
  chainSelect.addEventListener("change", () => {
    const name = chainSelect.value;
    const [first, last] = getEnds(selection);
    const queries = first && first === last ? [formatResidue(first), formatResidueNumber(first)] : [];
    applySelection(
      findingList.getCopies(selection).find((finding) => getChain(finding) === name) ??
        queries.map((query) => findSelection(`${name} ${query}`).selection).find(Boolean) ??
        getChainSelection(name),
    );
  });

  document.getElementById("residue-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const { selection: match, message } = findSelection(residueInput.value);
    if (match) return applySelection(match);
    residueInput.setCustomValidity(message);
    residueInput.reportValidity();
  });
  for (const [control, eventType] of [
    [residueInput, "input"],
    [chainSelect, "change"],
  ]) {
    control.addEventListener(eventType, () => residueInput.setCustomValidity(""));
  }

  addRowListeners((range, { colouring }) => applySelection(range, colouring));
  for (const row of document.querySelectorAll("[data-chain]"))
    row.addEventListener("click", () => applySelection(getChainSelection(row.dataset.chain)));
  document.querySelector("#first-fix .link")?.addEventListener("click", () => {
    selectFinding(findingList.findings[0]);
    showInspector();
  });
  document.getElementById("cutoff-form")?.addEventListener("submit", ({ target }) => {
    const parameters = new URLSearchParams(location.hash.slice(1));
    parameters.set("section", "anomalies");
    target.action = `#${parameters}`;
  });
  document.getElementById("colouring").addEventListener("change", updateUrlFragment);
  addEventListener("hashchange", applyUrlFragment);
  showSequence();
  applyUrlFragment();
  await molecule.show(scene, residues, {
    anomalies: residues.filter((residue) => residue.hbos !== null && residue.hbos > data.cutoff),
    findings: findingList.findings,
  });
  try {
    if (residues.length)
      ramachandranPlot = new RamachandranPlot((await scene).ramachandran, residues, selectResidue);
    ramachandranPlot?.highlight(selection);
  } catch (error) {
    document.getElementById("ramachandran-plot").textContent = `No plot: ${error.message}`;
  }
});

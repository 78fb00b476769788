// The 3Dmol.js view. Draws the backbone, and side chains only around the selection.
"use strict";

const MAX_CARTOON_RESIDUES = 10000; // residues; larger models are drawn as spheres, for speed
const MAX_LIGAND_ATOMS = 5000; // beyond, only the ligands and sugars with a finding are drawn
const NEIGHBOUR_CUTOFF = 4.5; // Å
const WATER_NEIGHBOUR_CUTOFF = 7; // Å, so that an isolated water has surroundings
const SELECTED_CARBON = SKY;
const PARTNER_CARBON = ORANGE;
const NEIGHBOUR_CARBON = "#b9c7d6";
const LIGAND_CARBON = "#8a9a2e";
const NUCLEOTIDE_COLOUR = "#b8a3c4";
const MAX_STICK_RESIDUES = 80;
const MEMBRANE_TILT = (8 * Math.PI) / 180; // so that a membrane is not seen edge on

class MoleculeView {
  /**
   * `onSelect` receives the position of a clicked amino acid, or undefined for the entire model.
   * `onSelectComponent` receives any other clicked residue.
   */
  constructor(onSelect, onSelectComponent = () => {}) {
    this.onSelect = onSelect;
    this.onSelectComponent = onSelectComponent;
    this.components = [];
    this.selection = {};
    this.defaultScore = document.querySelector("#colouring input").value;
    this.container = document.getElementById("molecule");
    this.status = document.getElementById("molecule-status");
    document.getElementById("reset-view").addEventListener("click", () => onSelect(undefined));
    document
      .getElementById("colouring")
      .addEventListener("change", () => this.focus(this.selection));
    this.container.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  /** Display `scene` (from scene.py) or its promise. The overview marks the `flagged` residues. */
  async show(scene, residues, flagged = { anomalies: [], findings: [] }) {
    this.container.ariaBusy = "true";
    try {
      scene = await scene;
      this.residues = residues;
      this.#indexScene(scene);
      this.viewer ??= createViewer(this.container);
      this.#buildModels(scene, flagged);
    } catch (error) {
      this.status.textContent = `No 3D view: ${error.message}`;
    }
    this.container.ariaBusy = "false";
  }

  setColouring(score) {
    for (const input of document.querySelectorAll("#colouring input")) {
      if (input.value === score) input.checked = true;
    }
  }

  /**
   * Show residues `selection.first` to `selection.last`, `selection.component`, or the components
   * of `selection.chain`. If `selection` is a finding, show its conformer, atoms and partner.
   */
  focus(selection, colouring) {
    this.selection = selection;
    this.setColouring(colouring);
    if (!this.backbone) return;
    const { viewer } = this;
    for (const model of this.closeUps.splice(0)) viewer.removeModel(model);
    viewer.removeAllLabels().removeAllShapes();
    const selectedAtoms = this.#getSelectedAtoms();
    const isSingleResidue = selection.first === selection.last && selection.chain === undefined;
    // Per-residue scores hide the cartoon, which would obscure the side chain.
    const hidesBackbone = selection.component
      ? selectedAtoms.length > 0
      : isSingleResidue &&
        selectedAtoms.length > 1 &&
        (COLOURINGS[this.score].isPerResidue || this.density !== undefined);
    this.#applyColours(selection.first < selection.last ? selection : undefined);
    for (const model of [this.ligands, this.flagged, this.errors])
      model[selectedAtoms.length ? "hide" : "show"]();
    const overlay = selection.shift && this.overlays.find(({ first }) => first === selection.first);
    this.backbone[hidesBackbone || overlay ? "hide" : "show"]();
    if (overlay) this.#focusOnOverlay(selectedAtoms, overlay);
    else if (hidesBackbone) this.#focusOnAtoms(selectedAtoms);
    else if (selectedAtoms.length) this.#focusOnSegment(selectedAtoms);
    else this.#frameAtoms(this.atoms.flat(), 0);
    this.legend = [
      this.#addSuggestedAtoms(selectedAtoms) && "Green sticks: the suggested fix. ",
      overlay && `Green: ${overlay.name}, in this model’s numbering. `,
      this.components.some(({ type }) => type === "nucleotide") && "Purple: nucleic acid. ",
      !selectedAtoms.length && this.hasErrors && "Red balls mark errors. ",
      !this.hasAllAtoms && "Too large for all atoms. ",
    ];
    this.#render();
  }

  /** Draw the density around the selection, update the legend, and render the view. */
  #render() {
    const { suggested_xyz, location } = this.selection;
    const selectedAtoms = this.#getSelectedAtoms();
    const densityLegend = this.density?.draw(
      this.viewer,
      [
        ...selectedAtoms,
        ...this.#getPartnerAtoms(selectedAtoms[0]?.position),
        ...this.density.toViewPoints(suggested_xyz),
      ],
      this.density.toViewPoints(location),
    );
    const hint = createElement(
      "span",
      { className: "screen-only" },
      "Drag to turn, scroll to zoom.",
    );
    this.status.replaceChildren(...[densityLegend, ...this.legend].filter(Boolean), hint);
    this.viewer.render();
  }

  /** Draw the fix that the selected finding suggests for `atoms`. Return whether it has one. */
  #addSuggestedAtoms(atoms) {
    const names = this.selection.suggested_atoms?.split(" ");
    if (!names || !this.density) return false;
    const points = this.density.toViewPoints(this.selection.suggested_xyz);
    const { position } = atoms[0];
    const movedAtoms = names.map((name, index) => ({ position, elem: name[0], ...points[index] }));
    const anchors = atoms.filter(({ atom }) => /^C[AB]$/.test(atom) && !names.includes(atom));
    this.#addCloseUp([...anchors, ...movedAtoms], {
      stick: { radius: 0.14, colorscheme: createColourScheme(SUGGESTED_CARBON) },
    });
    return true;
  }

  /** Decode the atoms, components and variants of `scene`, and index them. */
  #indexScene(scene) {
    this.atoms = decodeAtoms(scene);
    this.density = scene.density ? new DensityView(scene.density, () => this.viewer && this.#render()) : undefined;
    this.components = decodeSceneComponents(scene, this.residues.length);
    this.componentByKey = new Map(this.components.map((item) => [getComponentKey(item), item]));
    const variantAtoms = this.atoms.splice(this.residues.length + this.components.length);
    const findPosition = (address) =>
      this.#findPosition(Array.isArray(address) ? decodeComponent(address) : address);
    this.variants = new Map(
      scene.variants.map(({ residue, altloc, contact }, index) => {
        const position = findPosition(residue);
        return [
          [position, altloc, findPosition(contact)].join(),
          variantAtoms[index].map((atom) => ({ ...atom, position })),
        ];
      }),
    );
  }

  /** Return the index in `atoms` of `address`: a component, or the position of an amino acid. */
  #findPosition(address) {
    return address?.residue === undefined
      ? address
      : this.componentByKey.get(getComponentKey(address))?.position;
  }

  #getResidue(position) {
    return this.residues[position] ?? this.components[position - this.residues.length];
  }

  /** Return the atoms of conformer `altloc` at `position`, or of the primary conformer. */
  #getConformer(position, altloc) {
    return this.variants.get([position, altloc, null].join()) ?? this.atoms[position] ?? [];
  }

  #getSelectedAtoms() {
    const { first, last, component, chain, altloc } = this.selection;
    if (chain !== undefined) {
      return this.components
        .filter((item) => item.chain === chain && item.type !== "water")
        .flatMap(({ position }) => this.atoms[position]);
    }
    if (first < last) return this.atoms.slice(first, last + 1).flat();
    return this.#getConformer(this.#findPosition(component ?? first), altloc);
  }

  /** Return the atoms that the selected residue, at `position`, clashes with. */
  #getPartnerAtoms(position) {
    const { kind, partner, partner_component, partner_altloc } = this.selection;
    const partnerPosition = this.#findPosition(partner_component ?? partner);
    if (kind === "symmetry clash")
      return this.variants.get([partnerPosition, partner_altloc, position].join()) ?? [];
    return partnerPosition === position ? [] : this.#getConformer(partnerPosition, partner_altloc);
  }

  /** Show the selected residue with its neighbours, and mark the finding's atoms. */
  #focusOnAtoms(selectedAtoms) {
    const { kind, component } = this.selection;
    const { position } = selectedAtoms[0];
    const partnerAtoms = this.#getPartnerAtoms(position);
    const partnerPosition = kind === "symmetry clash" ? undefined : partnerAtoms[0]?.position;
    const cutoff = kind === "water" ? WATER_NEIGHBOUR_CUTOFF : NEIGHBOUR_CUTOFF;
    const isNear = (atom) =>
      selectedAtoms.some((selected) => computeDistance(atom, selected) < cutoff);
    const neighbourAtoms = this.atoms
      .filter(
        (atoms, index) => index !== position && index !== partnerPosition && atoms.some(isNear),
      )
      .flat();
    const colorscheme = createColourScheme(NEIGHBOUR_CARBON);
    const model = this.#addCloseUp([...selectedAtoms, ...neighbourAtoms], {
      stick: { radius: 0.08, colorscheme },
    });
    model.setStyle({ bonds: 0 }, { sphere: { radius: 0.25, colorscheme } });
    model.setStyle({ position }, createBallAndStickStyle(SELECTED_CARBON));
    this.#addCloseUp(partnerAtoms, createBallAndStickStyle(PARTNER_CARBON));

    const findingAtoms = this.#findFindingAtoms(selectedAtoms, partnerAtoms);
    const { location, suggested_xyz } = this.selection;
    const points = this.density?.toViewPoints(location?.length ? location : suggested_xyz) ?? [];
    const markedAtoms = findingAtoms.length ? findingAtoms : selectedAtoms;
    const framedSets = location?.length ? [points] : [markedAtoms, points];
    const centre = computeCentroid(framedSets.filter((set) => set.length).map(computeCentroid));
    const quaternion = computeCloseUpQuaternion(
      [...selectedAtoms, ...partnerAtoms, ...points],
      findingAtoms,
    );
    this.viewer.setView([-centre.x, -centre.y, -centre.z, 0, ...quaternion]);
    const radius = findingAtoms.length
      ? 0
      : d3.max(selectedAtoms, (atom) => computeDistance(atom, centre));
    const pointRadius = d3.max(points, (point) => computeDistance(point, centre)) ?? 0;
    this.#zoomToFit(Math.max(15, 2 * radius + 4), Math.max(12, radius + 4, 2 * pointRadius + 2));
    const depth = partnerAtoms.length || component ? 6 : 3.5;
    this.viewer.setSlab(-depth, 7);
    for (const [index, atom] of findingAtoms.entries()) {
      const center = computeCentroid([atom]);
      this.viewer.addSphere({ center, radius: 0.75, color: RED, opacity: 0.65 });
      this.#addLabel(atom.label, atom, index ? "bottomLeft" : "bottomRight");
    }
    if (!findingAtoms.length) {
      const atom = selectedAtoms[1] ?? selectedAtoms[0];
      this.#addLabel(formatResidue(this.#getResidue(position)), atom, "bottomRight");
    }
  }

  /** Return the atoms that the selected finding names, each with a `label`. */
  #findFindingAtoms(selectedAtoms, partnerAtoms) {
    const { kind, atoms, altloc, partner_altloc } = this.selection;
    const isSymmetryClash = kind === "symmetry clash";
    return (atoms?.split(" ") ?? []).flatMap((name, index) => {
      const isPartner = index > 0 && (partnerAtoms.length > 0 || isSymmetryClash);
      const atom = (isPartner ? partnerAtoms : selectedAtoms).find(({ atom }) => atom === name);
      if (!atom) return [];
      const conformer = isPartner ? partner_altloc : altloc;
      const details = [
        conformer && `conformer ${conformer}`,
        isPartner && isSymmetryClash && "symmetry copy",
      ].filter(Boolean);
      const suffix = details.length ? ` (${details.join(", ")})` : "";
      return {
        ...atom,
        label: `${name} of ${formatResidue(this.#getResidue(atom.position))}${suffix}`,
      };
    });
  }

  /** Show the CA traces of the segment and its reference, with both sets of end labels. */
  #focusOnOverlay(selectedAtoms, { name, labels, ca, facing }) {
    const referenceAtoms = ca.map(([x, y, z]) => ({ x, y, z }));
    const guides = selectedAtoms.filter(({ atom }) => atom === "CA");
    const flankingAtoms = this.atoms
      .slice(
        Math.max(0, this.selection.first - 6),
        Math.min(this.residues.length, this.selection.last + 7),
      )
      .flat()
      .filter(({ atom }) => atom === "CA");
    addTrace(this.viewer, flankingAtoms, NEIGHBOUR_CARBON, 0.12);
    addTrace(this.viewer, guides, SELECTED_CARBON, 0.25);
    addTrace(this.viewer, referenceAtoms, GREEN, 0.18);
    this.#addCloseUp(selectedAtoms, {
      stick: { radius: 0.07, colorscheme: createColourScheme(SELECTED_CARBON) },
    });
    const points = [...guides, ...referenceAtoms];
    this.#frameAtoms(points, findWidestRotation(points), 10);
    for (const atom of [guides[0], guides.at(-1)]) {
      this.#addLabel(formatResidue(this.residues[atom.position]), atom, "bottomRight");
    }
    const [entry] = name.split(" (");
    for (const index of facing)
      this.#addLabel(`${entry}: ${labels[index]}`, referenceAtoms[index], "topLeft", "#00573f");
  }

  /** Show the selected segment from outside the model, rotating only about y. */
  #focusOnSegment(selectedAtoms) {
    const [first, last] = [selectedAtoms[0].position, selectedAtoms.at(-1).position];
    const guides = selectedAtoms.filter(({ atom }) => atom === "CA");
    if (first === last) {
      const sphereStyle = { sphere: { radius: 1.3, color: SELECTED_CARBON } };
      this.#addCloseUp(
        selectedAtoms,
        selectedAtoms.length > 1 ? createBallAndStickStyle(SELECTED_CARBON) : sphereStyle,
      );
    } else if (last - first < MAX_STICK_RESIDUES) {
      const colouredSphereStyle = {
        sphere: { radius: 1.3, colorfunc: (atom) => this.#getAtomColour(atom) },
      };
      this.#addCloseUp(
        selectedAtoms,
        selectedAtoms.length > guides.length ? this.#createStickStyle(0.25) : colouredSphereStyle,
      );
    }
    const [segmentCentre, modelCentre] = [selectedAtoms, this.atoms.flat()].map(computeCentroid);
    this.#frameAtoms(
      selectedAtoms,
      -Math.atan2(segmentCentre.x - modelCentre.x, segmentCentre.z - modelCentre.z),
      first === last ? 36 : 14,
    );
    for (const atom of new Set([
      guides[0] ?? selectedAtoms[0],
      guides.at(-1) ?? selectedAtoms.find(({ position }) => position === last),
    ])) {
      this.#addLabel(formatResidue(this.#getResidue(atom.position)), atom, "bottomRight");
    }
  }

  /** Fit `atoms` and the membrane planes into the view, rotated by `spin` radians about y. */
  #frameAtoms(atoms, spin, margin = 6) {
    const tilt = this.planes.length ? MEMBRANE_TILT : 0;
    const [cos, sin] = [Math.cos(spin), Math.sin(spin)];
    const rotatePoint = ({ x, y, z }) => [x * cos + z * sin, y, z * cos - x * sin];
    const points = atoms.length ? atoms.map(rotatePoint) : [[0, 0, 0]];
    const isOverview = (this.selection.first ?? this.selection.chain) === undefined;
    const [centreX, , centreZ] = rotatePoint(computeCentroid(atoms));
    for (const plane of this.planes) {
      addDisc(this.viewer, plane, spin);
      const [x, y, z] = plane.centre;
      if (isOverview) points.push([x - plane.radius, y, z], [x + plane.radius, y, z]);
      else points.push([centreX, y, centreZ]);
    }
    const ranges = [0, 1, 2].map((axis) => d3.extent(points, (point) => point[axis]));
    const [width, height, depth] = ranges.map(([low, high]) => high - low + margin);
    const [x, y, z] = ranges.map((range) => -d3.mean(range));
    this.viewer.setView([
      x * cos - z * sin,
      y,
      x * sin + z * cos,
      0,
      ...computeRotationQuaternion(spin, tilt),
    ]);
    this.#zoomToFit(width, height + (depth * Math.sin(tilt)) / 2);
    const slab =
      isOverview || this.planes.length
        ? [-this.sceneDepth, 2 * this.sceneDepth]
        : [-depth / 2, depth];
    this.viewer.setSlab(...slab);
  }

  #createStickStyle(radius) {
    const colorfunc = (atom) =>
      atom.elem === "C"
        ? this.#getAtomColour(atom)
        : ($3Dmol.elementColors.Jmol[atom.elem] ?? MUTED_COLOUR);
    return { stick: { radius, colorfunc } };
  }

  /** Add a model of `atoms` in `style`, which the next call of `focus` removes. */
  #addCloseUp(atoms, style) {
    const model = this.#addBondedModel(atoms);
    model.setStyle({}, style);
    this.#makeClickable(model);
    this.closeUps.push(model);
    return model;
  }

  #addLabel(text, { x, y, z }, alignment, backgroundColor = TEXT_COLOUR) {
    const screenOffset = {
      x: alignment.endsWith("Left") ? 16 : -16,
      y: alignment.startsWith("top") ? -12 : 22,
    };
    const style = { fontSize: 13, backgroundColor, backgroundOpacity: 0.85, inFront: true };
    this.viewer.addLabel(text, { position: { x, y, z }, alignment, screenOffset, ...style });
  }

  /** Zoom so that `width` by `height` Å fit into the view. */
  #zoomToFit(width, height) {
    const points = this.viewer.modelToScreen([
      { x: 0, y: 0, z: 0 },
      { x: 1, y: 0, z: 0 },
      { x: 0, y: 1, z: 0 },
      { x: 0, y: 0, z: 1 },
    ]);
    // For any rotation, the squared projected lengths of the three unit axes sum to 2.
    const pixelsPerAngstrom = Math.sqrt(
      d3.sum(points, ({ x, y }) => (x - points[0].x) ** 2 + (y - points[0].y) ** 2) / 2,
    );
    this.viewer.zoom(
      Math.min(this.container.clientWidth / width, this.container.clientHeight / height) /
        pixelsPerAngstrom,
    );
  }

  /** Create the models of the backbone, anomalies, error markers and ligands of `scene`. */
  #buildModels(scene, flagged) {
    const { viewer, residues } = this;
    viewer.clear();
    this.closeUps = [];
    this.colourState = undefined;
    const centre = computeCentroid(this.atoms.flat());
    this.sceneDepth =
      20 + 2 * (d3.max(this.atoms.flat(), (atom) => computeDistance(atom, centre)) ?? 0);
    this.planes = scene.planes;
    this.overlays = scene.overlays;
    this.hasAllAtoms = scene.whole;
    this.clashingPairs = new Set(
      flagged.findings
        .filter(({ kinds }) => kinds.includes("clash"))
        .map(({ first, component, partner, partner_component }) =>
          getPairKey(
            this.#findPosition(component ?? first),
            this.#findPosition(partner_component ?? partner),
          ),
        ),
    );
    const polymer = this.atoms.filter(
      (_, position) =>
        position < residues.length || this.#getResidue(position).type === "nucleotide",
    );
    const orientedResidues = polymer.filter((atoms) =>
      atoms.some((atom) => /^(O|OP2|O2P)$/.test(atom.atom)),
    );
    this.representation =
      polymer.length > MAX_CARTOON_RESIDUES
        ? "sphere"
        : orientedResidues.length > polymer.length / 2
          ? "cartoon"
          : "stick";
    this.backbone = viewer.addModel();
    this.backbone.addAtoms(
      buildBackboneAtoms(polymer, scene, residues.length, this.representation === "cartoon"),
    );
    this.flagged = this.#addBondedModel(
      flagged.anomalies.flatMap(({ position }) => this.atoms[position]),
    );
    const errorPositions = new Set(
      flagged.findings
        .filter(({ severity }) => severity === "error")
        .map(({ first, last, component }) =>
          this.#findPosition(component ?? Math.floor((first + last) / 2)),
        )
        .filter(Number.isInteger),
    );
    this.hasErrors = errorPositions.size > 0;
    this.errors = this.#addBondedModel(
      [...errorPositions].flatMap((index) => this.atoms[index].slice(0, 2).slice(-1)),
    );
    const radius = Math.max(this.representation === "sphere" ? 3.6 : 0.9, this.sceneDepth / 130);
    this.errors.setStyle({}, { sphere: { radius, color: RED } });
    this.#makeClickable(this.errors);
    this.#buildLigandModel(flagged.findings);
    this.focus(this.selection);
  }

  /** Create the model of the ligands, sugars, ions and waters. */
  #buildLigandModel(findings) {
    const getAtoms = (components) => components.flatMap(({ position }) => this.atoms[position]);
    const components = this.components.filter(({ type }) => type !== "nucleotide");
    const [ions, ligands] = [true, false].map((isSingleAtom) =>
      components.filter(({ position }) => (this.atoms[position].length === 1) === isSingleAtom),
    );
    const findingKeys = new Set(findings.map(({ component }) => getComponentKey(component)));
    const drawnLigands =
      getAtoms(ligands).length <= MAX_LIGAND_ATOMS
        ? ligands
        : ligands.filter((ligand) => findingKeys.has(getComponentKey(ligand)));
    const colorscheme = createColourScheme(LIGAND_CARBON);
    this.ligands = this.#addBondedModel(getAtoms(drawnLigands));
    this.ligands.setStyle({}, { stick: { radius: 0.22, colorscheme } });
    this.ligands.setStyle({ bonds: 0 }, { sphere: { radius: 0.8, colorscheme } });
    this.ligands.addAtoms(
      getAtoms(ions).map((atom) => {
        const radius = this.#getResidue(atom.position).type === "water" ? 0.3 : 0.8;
        return { ...atom, style: { sphere: { radius, colorscheme } } };
      }),
    );
    this.#makeClickable(this.ligands);
  }

  /** Add and return a model of `atoms`, with bonds assigned by distance except across a clash. */
  #addBondedModel(atoms) {
    const model = this.viewer.addModel();
    if (!atoms.length) return model;
    const lines = atoms.map(({ elem, x, y, z }) => `${elem} ${x} ${y} ${z}`);
    model.addMolData(`${atoms.length}\n\n${lines.join("\n")}\n`, "xyz");
    model.selectedAtoms({}).forEach((modelAtom, index) => {
      const atom = atoms[index];
      const bonds = modelAtom.bonds.filter((other) => this.#canBond(atom, atoms[other]));
      Object.assign(modelAtom, { position: atom.position, bonds, bondOrder: bonds.map(() => 1) });
    });
    return model;
  }

  /** Return whether the nearby atoms `a` and `b` may be bonded, as opposed to overlapping. */
  #canBond(a, b) {
    if (a.position === b.position) return true;
    return (
      !this.clashingPairs.has(getPairKey(a.position, b.position)) || isPolymerLink(...d3.sort([a, b], (atom) => atom.position))
    );
  }

  get score() {
    return document.querySelector("#colouring :checked").value;
  }

  #getAtomColour({ position }) {
    if (position >= this.residues.length) return NUCLEOTIDE_COLOUR;
    return COLOURINGS[this.score].getColour(this.residues[position][this.score] ?? null);
  }

  /** Colour by score, grey outside `segment`. Skipped if unchanged: a large cartoon takes 1 s. */
  #applyColours(segment) {
    const colourState = [this.score, segment?.first, segment?.last].join();
    if (colourState === this.colourState) return;
    this.colourState = colourState;
    document.getElementById("colour-legend").replaceChildren(COLOURINGS[this.score].createLegend());
    const colours = this.residues.map((residue, index) =>
      segment && (index < segment.first || index > segment.last)
        ? UNSCORED_COLOUR
        : this.#getAtomColour(residue),
    );
    const colorfunc = ({ position }) =>
      colours[position] ?? (segment ? UNSCORED_COLOUR : NUCLEOTIDE_COLOUR);
    const shapes = {
      cartoon: { arrows: true },
      stick: { radius: 0.45 },
      sphere: { radius: segment ? 1.2 : 3 },
    };
    this.backbone.setStyle(
      {},
      { [this.representation]: { ...shapes[this.representation], colorfunc } },
    );
    const radius =
      this.representation === "sphere" ? 1.5 : this.residues.length > 1000 ? 0.7 : 0.35;
    this.flagged.setStyle({}, { stick: { radius, colorfunc } });
    this.#makeClickable(this.backbone);
    this.#makeClickable(this.flagged);
  }

  #makeClickable(model) {
    model.setClickable({}, true, ({ position }) =>
      position < this.residues.length
        ? this.onSelect(position)
        : this.onSelectComponent(this.#getResidue(position)),
    );
  }

  /** Rotate or zoom the view for the key of `event`. */
  #handleKey(event) {
    const actionByKey = {
      ArrowLeft: (viewer) => viewer.rotate(-10, "vy"),
      ArrowRight: (viewer) => viewer.rotate(10, "vy"),
      ArrowUp: (viewer) => viewer.rotate(-10, "vx"),
      ArrowDown: (viewer) => viewer.rotate(10, "vx"),
      "+": (viewer) => viewer.zoom(1.25),
      "-": (viewer) => viewer.zoom(0.8),
    };
    if (!this.viewer || !(event.key in actionByKey) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actionByKey[event.key](this.viewer);
  }
}

function getPairKey(...positions) {
  return d3.sort(positions).join();
}

/** Return whether `earlier` and `later` form a peptide, phosphodiester or disulfide bond. */
function isPolymerLink(earlier, later) {
  const names = `${earlier.atom} ${later.atom}`;
  const isConsecutive = later.position === earlier.position + 1;
  return names === "SG SG" || (isConsecutive && ["C N", "O3' P"].includes(names));
}

function createBallAndStickStyle(carbon) {
  const colorscheme = createColourScheme(carbon);
  return { stick: { radius: 0.2, colorscheme }, sphere: { radius: 0.3, colorscheme } };
}

function createViewer(container) {
  if (!document.createElement("canvas").getContext("webgl2"))
    throw new Error("this browser has WebGL turned off.");
  return $3Dmol.createViewer(container, {
    backgroundColor: "white",
    cartoonQuality: 6,
    antialias: true,
    orthographic: true,
  });
}

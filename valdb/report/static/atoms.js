// Converts a scene from scene.py to the atoms and shapes that 3Dmol.js draws.
"use strict";

const MAX_GUIDE_DISTANCE = { CA: 4.5, P: 8.5 }; // Å, between consecutive guide atoms of a chain

/** Decode `scene` into one array of atoms per residue. */
function decodeAtoms(scene) {
  const [xs, ys, zs] = scene.steps.map((steps) =>
    d3.cumsum(steps).map((sum) => sum / scene.steps_per_angstrom),
  );
  let atomIndex = 0;
  return scene.residue_sizes.map((atomCount, position) =>
    d3.range(atomIndex, (atomIndex += atomCount)).map((index) => ({
      position,
      atom: scene.names[index],
      elem: scene.elements[index],
      x: xs[index],
      y: ys[index],
      z: zs[index],
    })),
  );
}

/** Return the components of `scene`, whose positions start at `firstPosition`. */
function decodeSceneComponents(scene, firstPosition) {
  return scene.other_residues.map((residue, index) => ({
    position: firstPosition + index,
    chain: scene.other_chains[index],
    number: scene.other_numbers[index],
    insertion: scene.other_insertions[index],
    type: scene.other_types[index],
    residue,
  }));
}

/** Return the bonded CA or P atoms of `polymer`; with `forCartoon`, also the orienting atoms. */
function buildBackboneAtoms(polymer, scene, aminoAcidCount, forCartoon) {
  const backbone = [];
  let previous;
  let segment = 0;
  for (const atoms of polymer) {
    const guide = atoms.find(({ atom }) => atom in MAX_GUIDE_DISTANCE);
    if (!guide) continue;
    const { position } = guide;
    const isConnected =
      previous?.position === position - 1 &&
      computeDistance(previous, guide) < MAX_GUIDE_DISTANCE[guide.atom];
    if (!isConnected) segment++;
    // 3Dmol.js draws a base only under a standard name, which tells purine from pyrimidine.
    const baseName = atoms.some(({ atom }) => atom === "N9") ? "A" : "C";
    const residueFields = {
      chain: `${segment}`,
      resi: position,
      resn: position < aminoAcidCount ? "UNK" : baseName,
      ss: scene.secondary[position] ?? "c",
    };
    const atom = {
      ...guide,
      ...residueFields,
      index: backbone.length,
      bonds: isConnected ? [previous.index] : [],
    };
    if (isConnected) previous.bonds.push(atom.index);
    backbone.push((previous = atom));
    if (forCartoon) {
      backbone.push(
        ...atoms
          .filter(({ atom }) => /^(O|OP2|O2P|O3'|N1|N3)$/.test(atom))
          .map((cartoonAtom) => ({ ...cartoonAtom, ...residueFields })),
      );
    }
  }
  return backbone;
}

/** Draw a membrane plane in `viewer`, lit for a view rotated by `spin` radians. */
function addDisc(viewer, { centre, normal, radius }, spin) {
  const { Vector3 } = $3Dmol;
  const axis = new Vector3(...normal);
  const basisU = new Vector3()
    .crossVectors(axis, Math.abs(axis.x) < 0.9 ? new Vector3(1, 0, 0) : new Vector3(0, 1, 0))
    .normalize();
  const basisV = new Vector3().crossVectors(axis, basisU);
  const rim = d3.range(65).map((step) => {
    const [cos, sin] = [Math.cos, Math.sin].map(
      (trigFunction) => radius * trigFunction((step * Math.PI) / 32),
    );
    return new Vector3(...centre)
      .add(basisU.clone().multiplyScalar(cos))
      .add(basisV.clone().multiplyScalar(sin));
  });
  const color = "#f0d27a";
  const vertexArr = [new Vector3(...centre), ...rim];
  viewer.addCustom({
    vertexArr,
    // Normals face the camera, for uniform lighting.
    normalArr: vertexArr.map(() => new Vector3(-Math.sin(spin), 0, Math.cos(spin))),
    faceArr: d3.range(1, rim.length).flatMap((index) => [0, index, index + 1]),
    color,
    opacity: 0.6,
  });
  viewer.addCurve({ points: rim, radius: radius / 200, smooth: 0, color });
}

/** Draw the CA atoms `guides` as spheres, joined unless the chain is broken. */
function addTrace(viewer, guides, color, radius) {
  const points = guides.map((atom) => computeCentroid([atom]));
  for (const center of points) viewer.addSphere({ center, radius: 2 * radius, color });
  for (const [start, end] of d3.pairs(points)) {
    if (computeDistance(start, end) < MAX_GUIDE_DISTANCE.CA)
      viewer.addCylinder({ start, end, radius, color });
  }
}

/** Return the rotation about y, in radians, that maximizes the on-screen width of `atoms`. */
function findWidestRotation(atoms) {
  return d3.greatest(d3.range(0, Math.PI, Math.PI / 12), (spin) =>
    d3.variance(atoms, ({ x, z }) => x * Math.cos(spin) + z * Math.sin(spin)),
  );
}

/** Return the quaternion that aligns `from`-`to` with x, with the atom `below` underneath. */
function computeAlignmentQuaternion(from, to, below) {
  const { Vector3 } = $3Dmol;
  const toVector = ({ x, y, z }) => new Vector3(x, y, z);
  const origin = toVector(from);
  const x = toVector(to).sub(origin).normalize();
  const z = new Vector3().crossVectors(toVector(below).sub(origin), x).normalize();
  const y = new Vector3().crossVectors(z, x);
  const computeComponent = (sum, sign) =>
    ((Math.sign(sign) || 1) * Math.sqrt(Math.max(0, 1 + sum))) / 2;
  const quaternion = [
    computeComponent(x.x - y.y - z.z, z.y - y.z),
    computeComponent(y.y - x.x - z.z, x.z - z.x),
    computeComponent(z.z - x.x - y.y, y.x - x.y),
    computeComponent(x.x + y.y + z.z, 1),
  ];
  return z.length() > 0.5 ? quaternion : [0, 0, 0, 1];
}

/** Return the atom whose plane through `from` and `to` fits `atoms` best. */
function findCoplanarAtom(from, to, atoms) {
  const computeOffset = ({ x, y, z }) => new $3Dmol.Vector3(x - from.x, y - from.y, z - from.z);
  return d3.least(atoms, (third) => {
    const normal = new $3Dmol.Vector3().crossVectors(computeOffset(to), computeOffset(third));
    return d3.sum(atoms, (atom) => normal.dot(computeOffset(atom)) ** 2) / normal.lengthSq();
  });
}

/** Return the quaternion that shows `atoms` flat, with any two `markedAtoms` side by side. */
function computeCloseUpQuaternion(atoms, markedAtoms) {
  const findFarthestAtom = (point) => d3.greatest(atoms, (atom) => computeDistance(atom, point));
  const from = markedAtoms.length > 1 ? markedAtoms[0] : findFarthestAtom(computeCentroid(atoms));
  const to = markedAtoms.length > 1 ? markedAtoms[1] : findFarthestAtom(from);
  return computeAlignmentQuaternion(from, to, findCoplanarAtom(from, to, atoms) ?? atoms[0]);
}

/** Return the quaternion of a rotation by `spin` about y, then `tilt` about x, in radians. */
function computeRotationQuaternion(spin, tilt) {
  const [sinS, cosS, sinT, cosT] = [spin, tilt].flatMap((angle) => [
    Math.sin(angle / 2),
    Math.cos(angle / 2),
  ]);
  return [sinT * cosS, cosT * sinS, sinT * sinS, cosT * cosS];
}

function computeCentroid(atoms) {
  const [x, y, z] = ["x", "y", "z"].map((axis) => d3.mean(atoms, (atom) => atom[axis]) ?? 0);
  return { x, y, z };
}

/** Return the Jmol element colour scheme with carbon set to `colour`. */
function createColourScheme(colour) {
  return { prop: "elem", map: { ...$3Dmol.elementColors.Jmol, C: colour } };
}

function computeDistance(a, b) {
  return Math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2 + (a.z - b.z) ** 2);
}

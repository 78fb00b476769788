// Draws the map around the selection, from the blocks of density_blocks.py.
"use strict";

const DENSITY_RADIUS = 2.4; // Å around the selected atoms
const BLOB_RADIUS = 6; // Å around a finding that is not at an atom
const MAX_DENSITY_ATOMS = 400; // a larger selection is drawn without density
const MAP_COLOUR = "#5b7fb5";
const SUGGESTED_CARBON = GREEN;

class DensityView {
  /** `onChange` is called when the contour level changes. */
  constructor(density, onChange) {
    this.density = density;
    this.blockIndex = new Map(density.blocks.map((block, index) => [block.join(), index]));
    [this.values, this.difference] = [density.values, density.difference].map(
      (text) => text && new Int8Array(decodeBase64(text).buffer),
    );
    this.slider = document.getElementById("contour");
    this.slider.addEventListener("input", () => {
      this.#showLevel();
      onChange();
    });
    this.#showLevel();
    document.getElementById("contour-control").hidden = false;
    this.surfaces = [];
  }

  /** Return the points of the flat list `xyz`, moved from the file's frame to the view's. */
  toViewPoints(xyz = []) {
    return d3.range(0, xyz.length, 3).map((start) => {
      const [x, y, z] = this.density.rotation.map((row) =>
        d3.sum(row, (weight, axis) => weight * xyz[start + axis]),
      );
      return { x, y, z };
    });
  }

  /** Contour the maps in `viewer` around `atoms` and `blobs`. Return the legend. */
  draw(viewer, atoms, blobs) {
    for (const surface of this.surfaces.splice(0)) viewer.removeShape(surface);
    if (!atoms.length || atoms.length > MAX_DENSITY_ATOMS) return "";
    const spheres = [
      ...atoms.map((centre) => ({ centre, radius: DENSITY_RADIUS })),
      ...blobs.map((centre) => ({ centre, radius: BLOB_RADIUS })),
    ];
    const voxels = this.#listVoxels(spheres);
    if (!voxels.length) return "The report has no density here, to limit its size. ";
    const { steps_per_level: level, difference_sigmas: sigmas } = this.density;
    const addSurface = (values, sign, isoval, color) => {
      const volume = this.#buildVolume(voxels, values, sign);
      this.surfaces.push(viewer.addIsosurface(volume, { isoval, color, wireframe: true }));
    };
    addSurface(this.values, 1, level * this.slider.valueAsNumber, MAP_COLOUR);
    if (!this.difference) return "Blue mesh: the map. ";
    addSurface(this.difference, 1, level, GREEN);
    addSurface(this.difference, -1, level, RED);
    return `Blue mesh: 2mFo−DFc. Green and red mesh: mFo−DFc at ±${sigmas}σ. `;
  }

  #showLevel() {
    const { level, unit } = this.density;
    const text = d3.format(".3~r")(level * this.slider.valueAsNumber) + unit;
    document.getElementById("contour-level").textContent = this.slider.ariaValueText = text;
  }

  /** Return each embedded voxel inside `spheres`: its grid index, and its offset in the values. */
  #listVoxels(spheres) {
    const { spacing, block_edge: edge } = this.density;
    const voxels = new Map();
    for (const { centre, radius } of spheres) {
      const ranges = [centre.x, centre.y, centre.z].map((value) =>
        d3.range(Math.ceil((value - radius) / spacing), (value + radius) / spacing),
      );
      for (const index of d3.cross(...ranges)) {
        const [x, y, z] = index.map((value) => value * spacing);
        if (computeDistance({ x, y, z }, centre) > radius) continue;
        const block = index.map((value) => Math.floor(value / edge));
        const offset = index.reduce(
          (sum, value, axis) => sum * edge + value - block[axis] * edge,
          this.blockIndex.get(block.join()),
        );
        if (!Number.isNaN(offset)) voxels.set(offset, { index, offset });
      }
    }
    return [...voxels.values()];
  }

  /** Return `sign` times `values` at `voxels`, and 0 around them, in Gaussian's cube format. */
  #buildVolume(voxels, values, sign) {
    const { spacing } = this.density;
    const extents = [0, 1, 2].map((axis) => d3.extent(voxels, ({ index }) => index[axis]));
    const origin = extents.map(([low]) => low - 1);
    const shape = extents.map(([low, high]) => high - low + 3);
    const box = new Int16Array(shape[0] * shape[1] * shape[2]);
    for (const { index, offset } of voxels) {
      const boxOffset = index.reduce(
        (sum, value, axis) => sum * shape[axis] + value - origin[axis],
        0,
      );
      box[boxOffset] = sign * values[offset];
    }
    // A negative voxel count means that lengths are in Å.
    const axisLines = shape.map((count, axis) =>
      [-count, ...[0, 1, 2].map((other) => (other === axis ? spacing : 0))].join(" "),
    );
    const originLine = [0, ...origin.map((index) => index * spacing)].join(" ");
    const lines = ["", "", originLine, ...axisLines, box.join(" ")];
    return new $3Dmol.VolumeData(lines.join("\n"), "cube");
  }
}

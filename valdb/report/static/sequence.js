// The sequence of one chain, coloured by outlier rank, with a mark on each poor fit.
"use strict";

const RESIDUES_PER_BLOCK = 10;

class SequenceStrip {
  /** `fit` is the `{ score, threshold }` of a poor fit, if any. `onSelect` receives a position. */
  constructor(letters, fit, onSelect) {
    Object.assign(this, { letters, fit });
    this.container = document.getElementById("sequence");
    this.container.addEventListener("click", ({ target }) => {
      if (!target.dataset.position) return;
      onSelect(Number(target.dataset.position));
      showInspector();
    });
  }

  /** Show the residues of `chain`, and highlight the positions from `first` to `last`. */
  show(chain, { first, last }) {
    if (chain !== this.chain) {
      this.chain = chain;
      this.cells = chain.map((residue) => this.#createCell(residue));
      const blocks = d3.range(0, chain.length, RESIDUES_PER_BLOCK).map((start) => {
        const number = createElement("small", {}, formatResidueNumber(chain[start]));
        return createElement("p", {}, number, ...this.cells.slice(start, start + RESIDUES_PER_BLOCK));
      });
      this.container.replaceChildren(...blocks);
      document.getElementById("sequence-heading").textContent = `Sequence of chain ${chain[0].chain}`;
    }
    const isEntireChain = last - first + 1 >= chain.length;
    chain.forEach(({ position }, index) => {
      const isSelected = !isEntireChain && position >= first && position <= last;
      this.cells[index].classList.toggle("selected", isSelected);
    });
    const selectedCell = this.container.querySelector(".selected");
    if (selectedCell) scrollWithin(this.container, selectedCell);
  }

  #createCell(residue) {
    const hasPoorFit = this.fit && (residue[this.fit.score] ?? Infinity) < this.fit.threshold;
    const details = [formatResidue(residue), residue.outliers, hasPoorFit && "poor fit"];
    const cell = createElement(
      "span",
      { className: hasPoorFit ? "poor-fit" : "", title: details.filter(Boolean).join(", ") },
      this.letters[residue.residue] ?? "X",
    );
    Object.assign(cell.dataset, { position: residue.position, rank: residue.outlier_rank });
    return cell;
  }
}

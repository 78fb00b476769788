// Finds the residue that a query such as "151", "ILE 151", "K 151" or "K/151" names.
"use strict";

/** Return the number and insertion code of `residue`, if any. */
function formatResidueNumber(residue) {
  return residue && `${residue.number}${residue.insertion}`;
}

/**
 * Return `{ residue }`, the first of `residues` that matches `query`, or `{ message }`.
 * A query without a chain refers to `defaultChain`.
 */
function searchResidue(query, residues, defaultChain) {
  const [, prefix, number] = query.match(/^(.*?)(-?\d+[a-z]?)\s*$/i) ?? [];
  if (!number) return { message: "Type a residue number, such as 151, A 151 or ILE 151." };
  const words = prefix.split(/[\s/:]+/).filter(Boolean);
  const [chains, names] = ["chain", "residue"].map((key) => new Set(residues.map((r) => r[key])));
  const chainWord =
    words.find((word) => chains.has(word)) ??
    words.find((word) => chains.has(word.toUpperCase())) ??
    words.find((word) => word.length < 3 && !names.has(word.toUpperCase()));
  const chain = chains.has(chainWord) ? chainWord : (chainWord?.toUpperCase() ?? defaultChain);
  if (!chains.has(chain)) return { message: `There is no chain ${chainWord}.` };
  const candidates = residues.filter(
    (residue) =>
      residue.chain === chain && formatResidueNumber(residue).toUpperCase() === number.toUpperCase(),
  );
  if (!candidates.length) return { message: `Chain ${chain} has no residue ${number}.` };
  const nameWords = words.filter((word) => word !== chainWord).map((word) => word.toUpperCase());
  const residue = candidates.find(({ residue }) => nameWords.every((word) => word === residue));
  if (residue) return { residue };
  const actualNames = candidates.map(({ residue }) => residue).join(" or ");
  return {
    message: `Residue ${number} of chain ${chain} is ${actualNames}, not ${nameWords.join(" ")}.`,
  };
}

"""The definition of each metric, kind of finding and other term that a page shows."""

from collections.abc import Sequence
from typing import NamedTuple

from valdb.report.metric_rows import MetricRow
from valdb.report.model import Report


class Term(NamedTuple):
    name: str
    title: str
    definition: str


# Each row is a name, a title and a definition. A name is that of a finding kind or of a metric.
_REPORT_DEFINITIONS = """
severity | Error, warning, note | An error is almost certainly wrong. A warning needs inspection. A note is minor.
goal | Goal | The limit for a good model. Those of the outlier percentages are MolProbity's, whatever the resolution. Those of the clashscore, the geometry score, the fit and the predicted lDDT are valdb's own. Caution is short of the goal, and poor is far from it.
percentile | Percentile | The percentage of the archive's PDB entries that score the same or worse: 100 is best. Similar entries have the same method and a resolution within 10%.
residues | Residues | The number of modelled amino acids in all chains. The table of chains also counts nucleotides. Ligands, sugars, metals and waters are components, and are not counted.
geometry_score | Geometry score | The MolProbity score, from clashes, rotamers and Ramachandran: the resolution, in Å, at which they would be typical. Lower is better.
clashscore | Clashscore | Clashes per 1,000 atoms. The protein clashscore counts only amino acids.
clash | Clash | Two atoms that are not bonded and overlap by 0.4 Å or more, with hydrogens added.
symmetry clash | Symmetry clash | Two heavy atoms under 2.2 Å apart, one of them in a neighbouring copy in the crystal.
ramachandran | Ramachandran | The backbone torsions φ and ψ. 98% of well-resolved residues are in the favoured regions; an outlier is rarer than 0.05% to 0.2% of them.
rama_z | Rama-Z | How far the whole distribution of φ and ψ is from that of well-resolved structures, in standard deviations.
rotamer | Rotamer outlier | A side chain whose χ torsions are rarer than those of 0.3% of well-resolved residues.
cablam | CaBLAM outlier | Peptide carbonyls whose directions do not suit the Cα trace, rarer than 1%: often a peptide that needs rotating.
cbeta deviation | Cβ outlier | A Cβ 0.25 Å or more from the position that its backbone implies.
bond length | Bond length outlier | A bond over 5 standard deviations from its ideal length.
bond angle | Bond angle outlier | An angle over 5 standard deviations from its ideal value.
rmsd | RMSD | The root mean square deviation of the polymers' bond lengths or angles from ideal.
rmsz | RMSZ | The root mean square deviation of a ligand's bonds or angles, in standard deviations. Lower is better.
unchecked | Not checked | Why a component's geometry was not evaluated. "Unknown component": its name or atoms are not in wwPDB's dictionary. "No ideal geometry": the dictionary has no bond or angle to compare it with, as for a metal cluster. Clashes are checked in both cases. The other reasons are an occupancy under 0.1, an incomplete backbone and superimposed atoms.
chirality | Chirality | A chiral centre that is inverted.
planarity | Planarity | A group that should be flat, such as an aromatic ring, and is not.
cis peptide | Cis peptide | A peptide bond with ω near 0° before a residue other than proline, which is very rare.
twisted peptide | Twisted peptide | A peptide bond more than 30° from planar.
flip | Flip | An ASN, GLN or HIS side chain that has better hydrogen bonds and contacts if its end is rotated by 180°.
pucker | Pucker | A ribose whose torsion δ contradicts the position of the next phosphate, or whose ε is out of range.
suite | Suite | The RNA backbone from one sugar to the next. An outlier matches none of the known conformers.
metal | Metal | An ion with no donor atom, or whose bond-valence sum, from the distances to its donors, does not fit its charge.
water | Water | A water that overlaps another, is coordinated like a cation, or has no atom nearby.
chain break | Chain break | Consecutively numbered residues that are too far apart to be bonded.
missing atoms | Missing atoms | A residue that lacks some of its heavy atoms.
scale | Magnification | The model's size over that of well-resolved structures. A wrong pixel size or cell moves it from 1: a finding of the kind "scale".
register | Register | Which residue of the sequence is built at each backbone position. In a register error, a segment is shifted by one or more residues.
quality | Predicted lDDT | valdb's estimate, from the coordinates alone, of the fraction of local distances that are right, from 0 to 1. It is not pLDDT. Data files call it quality, and in a membrane assembly also QMEANBrane.
weak stretch | Weak stretch | Consecutive residues whose predicted lDDT is low, which are likely to be misplaced.
interface | Interface | Two protein chains that together bury 100 Å² or more. Its predicted lDDT is that of the distances between the chains.
plddt | pLDDT | The prediction program's own confidence, from 0 to 100 (best).
quality_with_plddt | lDDT with pLDDT | valdb's estimate of lDDT from both the coordinates and pLDDT.
low confidence | Low confidence | A segment whose pLDDT is under 50, which is probably disordered.
hbos | HBOS | How rare a residue's conformation is, from 0 to 25 (Chen & He 2018). It sums five terms: φ, ψ, χ1, and the distances from Cα to the side chain's centre and to its last rigid group, the distal block. Over 10 is an anomaly: unusual, not necessarily wrong.
outlier_rank | Outlier rank | How many kinds of geometry outlier a residue has, up to 3, as in wwPDB's residue plots.
q_score | Q-score | How closely the cryo-EM map around each atom resembles a resolved atom, up to 1. Its goal is 85% of the value expected at the resolution.
rscc | RSCC | The real-space correlation of the observed density with the model's, up to 1.
atom_inclusion | Atom inclusion | The fraction of the heavy atoms at which the map exceeds the contour level that was given. Higher is better.
pixel_size | Pixel size | The map's voxel spacing in Å, as its file states it and as it would fit the model best. They should agree within 1%.
r_factor | R-work, R-free | The disagreement between observed and calculated amplitudes, for the reflections used in refinement and for those left out. Calculated values are valdb's, with the free set of the reflection file. They can differ from the values that the model's file states.
density fit | Density fit | A residue or ligand that fits the density poorly, or that another conformation would fit better.
difference peak | Difference peak | Density that no atom explains, or an atom with too little density.
support | Supported, unsupported | Clear density shows the model at a supported finding, which is probably real and has a lower severity; a register shift is then dismissed, and is a note. At an unsupported one, the density is poor for its surroundings.
contour_level | Contour level | The density at which the 3D view draws its mesh. For a crystal it is in σ, the standard deviation of the map. For a cryo-EM map it is in the file's own arbitrary units, like EMDB's recommended level.
colours | Colours in 3D | Amino acids have the colour of the chosen score, and are light grey without one. Nucleic acids are purple, whatever the score. Ligands and sugars are olive, and ions have their element's colour.
"""  # noqa: E501
_TREND_DEFINITIONS = """
ratio | Ratio | The value in entries deposited since the date, divided by that in earlier entries. Under 1 is an improvement. A measure whose ideal is not 0 is taken as its distance from the ideal.
adjusted ratio | Adjusted ratio | The ratio between entries of equal resolution, by Poisson regression. Entries of one protein count as one observation in its confidence interval.
confidence interval | 95% confidence interval (CI) | The range of values that the entries are consistent with. A measure has improved or worsened if the whole interval of its ratio is under or over 1; otherwise there is no clear change.
influential entries | Influential entries | The two entries whose removal moves the ratio most. If the ratio without them is far from the unadjusted one, the result rests on those two.
membrane region | Membrane region | The core is the bilayer's hydrophobic interior, the interface is the layer of lipid head groups on each side, and the rest is soluble.
parameter set | Parameter set | The name of the reference data or trained model that computed the scores. Scores from different sets are never pooled.
"""  # noqa: E501
_COMPARISON_DEFINITIONS = """
total | Total | What ranks the models of a comparison: the sum of predicted lDDT over their shared residues, less a penalty for violations, plus a bonus for other residues that are well folded. Higher is better.
shared_quality | Shared quality | The mean predicted lDDT of the residues that the compared models share, once all are trimmed to the same atoms. Higher is better.
violations | Violations | The number of shared residues whose geometry is physically impossible, such as inverted chirality or overlapping heavy atoms.
"""  # noqa: E501


def _parse_terms(definitions: str) -> list[Term]:
    return [Term(*line.split(" | ")) for line in definitions.strip().splitlines()]


REPORT_TERMS = _parse_terms(_REPORT_DEFINITIONS)
TERMS = {
    term.name: term
    for definitions in (_REPORT_DEFINITIONS, _TREND_DEFINITIONS, _COMPARISON_DEFINITIONS)
    for term in _parse_terms(definitions)
}

_TERM_NAME_BY_METRIC = {
    **dict.fromkeys(("pct_ramachandran", "pct_favoured"), "ramachandran"),
    **dict.fromkeys(("bond_rmsd", "angle_rmsd"), "rmsd"),
    **dict.fromkeys(("calculated_r_work", "calculated_r_free"), "r_factor"),
    **dict.fromkeys(("pct_over_8", "pct_over_9", "pct_over_10"), "hbos"),
    **dict.fromkeys(("bond_rmsz", "angle_rmsz"), "rmsz"),
    "pct_rotamer": "rotamer",
    "pct_cablam": "cablam",
    "pct_cbeta": "cbeta deviation",
    "pct_bond_length": "bond length",
    "pct_bond_angle": "bond angle",
    "pct_suite": "suite",
    "protein_clashscore": "clashscore",
    "qmeanbrane": "quality",
    "anomalies": "hbos",
    **dict.fromkeys(("errors", "warnings"), "severity"),
}


def get_term(name: str) -> Term:
    """Return the term that defines `name`: a metric, a finding kind or a key of `TERMS`."""
    return TERMS[_TERM_NAME_BY_METRIC.get(name, name)]


def list_report_terms(report: Report, rows: Sequence[MetricRow]) -> list[Term]:
    """Return the terms of the metrics `rows` and of the findings and ligands of `report`."""
    is_used = {
        "severity": True,
        "goal": any(row.goal for row in rows),
        "percentile": any(row.ranks for row in rows),
        "register": report.residue_count,
        "support": report.get_summary_row("density_summaries"),
        "rmsz": any(row.bond_rmsz is not None for row in report.components),
        "unchecked": any(row.reason for row in report.components),
        "interface": report.interfaces,
    }
    names = {name for name, value in is_used.items() if value}
    names.update((row.metric.name for row in rows), (finding.kind for finding in report.findings))
    terms = set(map(get_term, names))
    return [term for term in TERMS.values() if term in terms]

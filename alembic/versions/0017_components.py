"""Components (residues that are not amino acids), their restraints, and the whole-model clashscore.

The stored clashscores cover amino acids only, so they become `protein_clashscore`. `clashscore`,
and `geometry_score`, which is computed from it, are NULL until `valdb score` has run.
"""

from alembic import op

from valdb.archive.migrating import block_everyone, block_writers

revision = "0017"
down_revision = "0016"

# The scan of `residues` comes first, while readers are not yet locked out.
COUNT_CHECKED_RESIDUES = """
CREATE TEMPORARY TABLE checked_counts AS
SELECT entry_id, count(outlier_rank) AS checked_count FROM residues GROUP BY entry_id;
ALTER TABLE checked_counts ADD PRIMARY KEY (entry_id);
"""

ADD_COMPONENTS = """
CREATE TABLE entry_components (
    entry_id integer NOT NULL,
    position integer NOT NULL,
    number integer NOT NULL,
    atom_count integer NOT NULL,
    unchecked_atom_count integer NOT NULL,
    bond_rmsz real,
    angle_rmsz real,
    chain text NOT NULL,
    insertion text NOT NULL,
    residue text NOT NULL,
    type text NOT NULL,
    outliers text,
    suite text,
    reason text,
    PRIMARY KEY (entry_id, position)
);
COMMENT ON TABLE entry_components IS
    'Each residue that is not an amino acid; a water only if it has an outlier.';

CREATE TABLE wwpdb_components (
    entry_id integer NOT NULL,
    number integer NOT NULL,
    q_score real,
    rscc real,
    chain text NOT NULL,
    insertion text NOT NULL,
    residue text NOT NULL,
    kinds text[] NOT NULL,
    PRIMARY KEY (entry_id, number, chain, insertion, residue)
);
COMMENT ON TABLE wwpdb_components IS
    'The outliers and the fit in a report, for the residues that are not in the table residues.';
"""

ADD_RESTRAINTS = """
CREATE TABLE restraint_dictionaries (
    key text COLLATE "C" PRIMARY KEY,
    file_name text NOT NULL,
    content bytea NOT NULL
);
COMMENT ON TABLE restraint_dictionaries IS
    'Each file given as --restraints, by the digest of its name and content.';

ALTER TABLE entries ADD restraints text[];
COMMENT ON COLUMN entries.restraints IS 'Keys of restraint_dictionaries; rescoring keeps them.';
"""

SPLIT_CLASHSCORE = """
ALTER TABLE stereochemistry_summaries RENAME clashscore TO protein_clashscore;
ALTER TABLE stereochemistry_summaries
    ADD clashscore real, ADD atom_count integer, ADD symmetry_reason text,
    ADD checked_residues integer;
COMMENT ON COLUMN stereochemistry_summaries.atom_count IS
    'Heavy atoms other than waters; NULL if only amino acids were checked.';
COMMENT ON COLUMN stereochemistry_summaries.symmetry_reason IS
    'Why crystal contacts were not checked.';
UPDATE stereochemistry_summaries AS summary
SET geometry_score = NULL,
    checked_residues = coalesce(
        (SELECT checked_count FROM checked_counts WHERE entry_id = summary.entry_id), 0
    );
ALTER TABLE stereochemistry_summaries ALTER checked_residues SET NOT NULL;
DROP TABLE checked_counts;
"""


def upgrade() -> None:
    block_writers("entries", "residues")
    op.execute(COUNT_CHECKED_RESIDUES)
    op.execute(ADD_COMPONENTS)
    block_everyone()
    op.execute(ADD_RESTRAINTS)
    op.execute(SPLIT_CLASHSCORE)

"""The fit to experimental data, the backbone checks, interfaces, and more residue columns.

Every new column is nullable, so no table is rewritten. `valdb score` fills them.
"""

from alembic import op

from valdb.archive.migrating import block_everyone

revision = "0018"
down_revision = "0017"

ADD_COLUMNS = """
ALTER TABLE residues
    ADD cablam real, ADD cbeta_deviation real, ADD omega real, ADD chi2 real, ADD b_factor real,
    ADD occupancy real, ADD quality_with_plddt real, ADD q_score real, ADD q_score_backbone real,
    ADD q_score_side_chain real, ADD rscc real, ADD secondary_structure smallint,
    ADD fit_source smallint, ADD fit_reason smallint, ADD map_shift smallint,
    ADD cablam_reason smallint,
    ADD backbone_supported boolean, ADD side_chain_supported boolean;
ALTER TABLE entry_findings
    ADD related_kinds text[], ADD density_support text, ADD suggestion text,
    ADD suggested_atoms text, ADD suggested_chi real[], ADD suggested_xyz real[],
    ADD location real[], ADD is_explained boolean NOT NULL DEFAULT false;
ALTER TABLE chains ADD molecule text, ADD organism text;
ALTER TABLE stereochemistry_summaries
    ADD rama_z real, ADD pct_cablam real, ADD bond_rmsd real, ADD angle_rmsd real,
    ADD clash_count integer, ADD ramachandran_evaluated integer, ADD rotamers_evaluated integer,
    ADD bonds_evaluated integer, ADD angles_evaluated integer, ADD backbone_reason text;
COMMENT ON COLUMN stereochemistry_summaries.backbone_reason IS
    'Why rama_z and pct_cablam are NULL.';
COMMENT ON TABLE contours IS
    'Those that users trained or imported. With none in use, the shipped ones are.';
ALTER TABLE wwpdb_fits ADD rscc real[];
"""

ADD_INTERFACES = """
CREATE TABLE entry_interfaces (
    entry_id integer NOT NULL REFERENCES entries ON DELETE CASCADE,
    residue_count integer NOT NULL,
    area real NOT NULL,
    quality real,
    chain text NOT NULL,
    partner_chain text NOT NULL,
    PRIMARY KEY (entry_id, chain, partner_chain)
);
COMMENT ON TABLE entry_interfaces IS
    'Each pair of chains in contact, with its buried area in Å² and its predicted lDDT.';
"""

ADD_DENSITY = """
CREATE TABLE experimental_data (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    size_bytes bigint,
    modified_ns bigint,
    resolution double precision,
    contour_level double precision,
    kind text,
    file_name text,
    location text,
    sha256 bytea,
    labels text[],
    mirror text,
    reason text
);
COMMENT ON TABLE experimental_data IS
    'The map or reflection file of an entry, with its options. The file is not stored.';
COMMENT ON COLUMN experimental_data.location IS 'The file''s absolute path. No view shows it.';
COMMENT ON COLUMN experimental_data.sha256 IS 'NULL if no file was obtained.';
COMMENT ON COLUMN experimental_data.mirror IS
    'The source of deposited data; NULL for a user''s file.';
COMMENT ON COLUMN experimental_data.reason IS 'Why the entry has no fit.';

CREATE TABLE density_summaries (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    q_score real,
    rscc real,
    calculated_r_work real,
    calculated_r_free real,
    data_resolution real,
    expected_q_score real,
    atom_inclusion real,
    pixel_size real,
    best_pixel_size real,
    anomalies integer,
    supported_anomalies integer,
    unsupported_anomalies integer,
    density_version smallint NOT NULL,
    density_data text COLLATE "C" NOT NULL,
    r_factor_reason text
);
COMMENT ON TABLE density_summaries IS
    'The fit of each entry to its map or reflections. Anomalies are those with a fit.';
COMMENT ON COLUMN density_summaries.r_factor_reason IS 'Why an R factor is NULL for reflections.';

CREATE TABLE density_components (
    entry_id integer NOT NULL,
    number integer NOT NULL,
    q_score real,
    rscc real,
    is_supported boolean,
    chain text NOT NULL,
    insertion text NOT NULL,
    residue text NOT NULL,
    fit_reason text,
    PRIMARY KEY (entry_id, number, chain, insertion, residue)
);
COMMENT ON TABLE density_components IS 'The fit of each residue that is not an amino acid.';
"""


def upgrade() -> None:
    block_everyone()
    op.execute(ADD_COLUMNS)
    op.execute(ADD_INTERFACES)
    op.execute(ADD_DENSITY)

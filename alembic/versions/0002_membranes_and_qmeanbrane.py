"""Membrane placements, regions and QMEANBrane."""

from alembic import op

revision = "0002"
down_revision = "0001"

SCHEMA = """
CREATE TABLE membrane_summaries (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    membrane_class text,
    reason text,
    forced_class text,
    model text,
    membrane_version smallint NOT NULL,
    qmeanbrane_version smallint,
    qmeanbrane real
);
COMMENT ON COLUMN membrane_summaries.reason IS 'Why the class is NULL.';
COMMENT ON COLUMN membrane_summaries.forced_class IS 'From --membrane; rescoring keeps it.';

CREATE TABLE membranes (
    entry_id integer REFERENCES entries ON DELETE CASCADE,
    position integer,
    assembly text,
    membrane_class text NOT NULL,
    normal double precision[] NOT NULL,
    centre double precision[] NOT NULL,
    width double precision NOT NULL,
    energy double precision NOT NULL,
    PRIMARY KEY (entry_id, position)
);
COMMENT ON TABLE membranes IS 'The bilayer of each transmembrane assembly, in the file''s frame.';

CREATE TABLE qmeanbrane_scores (
    entry_id integer,
    position integer,
    depth real,
    qmeanbrane real,
    qmeanbrane_all_atom real,
    qmeanbrane_cbeta real,
    qmeanbrane_solvation real,
    qmeanbrane_torsion real,
    qmeanbrane_exposure real,
    region text,
    qmeanbrane_reason text,
    PRIMARY KEY (entry_id, position)
);
COMMENT ON TABLE qmeanbrane_scores IS 'Every residue of every membrane entry.';

CREATE TABLE region_summaries (
    entry_id integer REFERENCES entries ON DELETE CASCADE,
    region text,
    scored integer NOT NULL,
    total double precision NOT NULL,
    PRIMARY KEY (entry_id, region)
);
COMMENT ON TABLE region_summaries IS 'QMEANBrane over an entry''s distinct chains.';
COMMENT ON COLUMN region_summaries.total IS 'The sum of the QMEANBrane scores.';
"""


def upgrade() -> None:
    op.execute(SCHEMA)

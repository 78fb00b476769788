"""Entry search by identifier, name or sequence."""

import textwrap

from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb.web.entry_search import load_search_page
from valdb.web.parameters import SearchQuery


def test_search_by_accession_or_sequence_returns_matching_entries(
    archive, examples_directory, tmp_path
):
    fragment_path = write_entry(tmp_path / "1abc.pdb", chains=[slice(10, 110)])
    archive.ingest(
        LYSOZYME_PATH,
        fragment_path,
        examples_directory / "membrane_model.pdb",
        scores=["register"],
        jobs=1,
    )
    assert archive.sql("SELECT entry, uniprot FROM protein_chains WHERE uniprot IS NOT NULL") == [
        {"entry": "1dpx", "uniprot": "P00698"}
    ]

    assert archive.sql("SELECT molecule, organism FROM protein_chains WHERE entry = '1dpx'") == [
        {"molecule": "LYSOZYME", "organism": "GALLUS GALLUS"}
    ]
    metadata = archive.report("1dpx").metadata
    assert (metadata.molecules, metadata.organisms) == ({"A": "LYSOZYME"}, {"A": "GALLUS GALLUS"})

    def search_entries(query_text):
        with archive.engine.begin() as connection:
            return [
                row["entry"]
                for row in load_search_page(connection, SearchQuery(q=query_text)).entries
            ]

    (sequence,) = valdb.read(LYSOZYME_PATH).sequences
    fasta = [">sp|P00698|LYSC_CHICK Lysozyme C OS=Gallus gallus", *textwrap.wrap(sequence, 60)]
    blocks = " ".join(textwrap.wrap(sequence.lower(), 10))
    tagged = f"MGSSHHHHHHSSGLVPRGSH{sequence}UBZ*"
    for query_text in (sequence, "\n".join(fasta), " ".join(fasta), f"1 {blocks}", tagged):
        assert search_entries(query_text) == ["1abc", "1dpx"]
    for start in range(0, len(sequence) - 19, 3):
        assert "1dpx" in search_entries(sequence[start : start + 20])
    for query_text in ("PDB:1ABC", "pdb 1abc", "1abc.cif.gz", "1ABC_A", "pdb_00001abc.B"):
        assert search_entries(query_text) == ["1abc"]
    assert search_entries("1dpx, 1ABC") == search_entries("1abc P00698") == ["1abc", "1dpx"]
    assert search_entries("1abc lysozyme") == search_entries("EMD-2981") == []
    assert (
        search_entries("gallus lysozyme")
        == search_entries(" p00698 ")
        == search_entries("structure of hen egg-white lysozyme")
        == ["1dpx"]
    )
    assert (
        search_entries("P12345")
        == search_entries(sequence[::-1] * 20)
        == search_entries("X" * 30)
        == []
    )

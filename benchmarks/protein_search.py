"""Count the random fragments of stored chains for which a search misses the chain's entry.

Run it with VALDB_HOME or VALDB_DATABASE_URL set to an archive of real entries.
"""

import random

import valdb
from valdb.archive.sequence_clusters import find_cluster_ids
from valdb.web.protein_pages import search_entry_ids

FRAGMENT_LENGTHS = (20, 30, 60)
CHAIN_COUNT = 100
SELECT_CHAINS = f"""
    SELECT entry_id, protein, sequence
    FROM protein_chains AS p JOIN chains AS c USING (entry_id)
    WHERE c.name = p.chain AND is_distinct AND residues >= {max(FRAGMENT_LENGTHS)}
    ORDER BY md5(entry || chain) LIMIT {CHAIN_COUNT}
"""


def main() -> None:
    generator = random.Random(0)
    with valdb.Archive() as archive, archive.engine.begin() as connection:
        chains = connection.exec_driver_sql(SELECT_CHAINS).all()
        for length in FRAGMENT_LENGTHS:
            index_misses = search_misses = 0
            for entry_id, protein, sequence in chains:
                start = generator.randrange(len(sequence) - length + 1)
                fragment = sequence[start : start + length]
                index_misses += protein not in find_cluster_ids(connection, fragment)
                search_misses += entry_id not in search_entry_ids(connection, fragment)
            print(
                f"{length} residues, {len(chains)} chains: the k-mer index misses {index_misses}, "
                f"and the search {search_misses}"
            )


if __name__ == "__main__":
    main()

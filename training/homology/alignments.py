"""Target-template alignments, each a dict from a target position to a template position."""

from functools import cache
from itertools import groupby

from ost import bindings, geom, seq

MIN_ALIGNED_RUN = 4  # shorter runs between gaps are left to loop modelling
MIN_TM_SCORE_IN_FAMILY = 0.5  # the usual limit for one fold
MIN_TM_SCORE_ACROSS_FAMILIES = 0.65  # any two barrels or helix bundles of similar size exceed 0.5
MIN_SPANS_ACROSS_FAMILIES = 4
MIN_COVERAGE = 0.7  # of the target
MIN_TEMPLATE_COVERAGE = 0.4
MAX_CANDIDATES_IN_FAMILY = 8
MAX_CANDIDATES_ACROSS_FAMILIES = 8


def align_by_sequence(target: str, template: str) -> dict[int, int]:
    alignment = seq.alg.SemiGlobalAlign(
        seq.CreateSequence("target", target),
        seq.CreateSequence("template", template),
        seq.alg.BLOSUM62,
        -11,
        -1,
    )[0]
    return _extract_aligned_pairs(alignment)


@cache
def align_by_structure(target, template) -> tuple[float, dict[int, int]]:
    """Return the TM-score, normalized by the length of `target`, and the alignment."""
    points = [geom.Vec3List([geom.Vec3(*xyz) for xyz in chain.ca]) for chain in (template, target)]
    sequences = [seq.CreateSequence(chain.entry, chain.sequence) for chain in (template, target)]
    result = bindings.WrappedTMAlign(*points, *sequences, True)
    return result.tm_score, {b: a for a, b in _extract_aligned_pairs(result.alignment).items()}


def find_related_templates(target, chains) -> list:
    """Return the `chains` of other entries with the fold of `target`, preferring its family.

    A template is in the test fold only if `target` is, and vice versa.
    """

    def compute_dissimilarity(candidate):
        length_ratio = len(candidate.sequence) / len(target.sequence)
        return abs(length_ratio - 1) + abs(len(candidate.spans) / len(target.spans) - 1)

    candidates = sorted(
        (
            chain
            for chain in chains
            if (chain.membrane_class, chain.is_in_test_fold)
            == (target.membrane_class, target.is_in_test_fold)
            and chain.entry != target.entry
        ),
        key=compute_dissimilarity,
    )
    family = [chain for chain in candidates if chain.family == target.family][
        :MAX_CANDIDATES_IN_FAMILY
    ]
    other_families = [chain for chain in candidates if chain.family != target.family][
        : MAX_CANDIDATES_ACROSS_FAMILIES - len(family)
    ]
    return [chain for chain in family + other_families if _is_related(target, chain)]


def build_shifted_alignment(positions: list[int], shifts: dict[range, int]) -> dict[int, int]:
    """Return the self-alignment of `positions`, with each span in `shifts` offset by its value."""
    position_set = set(positions)
    pairs = {i: i for i in positions}
    for span, shift in shifts.items():
        pairs = {
            i: j
            for i, j in pairs.items()
            if max(i, j - shift) < span.start or min(i, j - shift) >= span.stop
        }
        pairs |= {i: i + shift for i in span if i + shift in position_set}
    return dict(sorted(pairs.items()))


def _is_related(target, template):
    if not target.can_model_as_monomer and len(template.copies) != len(target.copies):
        return False
    tm_score, pairs = align_by_structure(target, template)
    if len(pairs) < MIN_COVERAGE * len(target.sequence):
        return False
    if template.family == target.family:
        is_covered = len(pairs) >= MIN_TEMPLATE_COVERAGE * len(template.sequence)
        return is_covered and tm_score >= MIN_TM_SCORE_IN_FAMILY
    return (
        len(target.spans) >= MIN_SPANS_ACROSS_FAMILIES and tm_score >= MIN_TM_SCORE_ACROSS_FAMILIES
    )


def _extract_aligned_pairs(alignment):
    first, second = (str(sequence) for sequence in alignment.sequences)
    pairs = []
    i = j = 0
    for a, b in zip(first, second, strict=True):
        if a != "-" and b != "-":
            pairs.append((i, j))
        i += a != "-"
        j += b != "-"
    runs = groupby(enumerate(pairs), key=lambda item: (item[1][0] - item[0], item[1][1] - item[0]))
    aligned_runs = ([pair for _, pair in run] for _, run in runs)
    return dict(
        pair
        for aligned_run in aligned_runs
        if len(aligned_run) >= MIN_ALIGNED_RUN
        for pair in aligned_run
    )

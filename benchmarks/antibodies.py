"""Generate antibody chains: real frameworks and constant domains, with new CDRs and mutations."""

import random
import re

import gemmi

AMINO_ACIDS = "ARNDQEGHILKMFPSTWYV"
CDR_AMINO_ACIDS = AMINO_ACIDS + "YYYSSSGGGDDAR"
TEMPLATE_ENTRIES = [
    *("5nj3", "5vn3", "6a96", "6cnj", "6d6u", "6dzv", "6n4r", "6qex", "6qno", "7a5s"),
    *("7mlu", "8crb", "8jrv"),
]
CDR1_CDR2_INDICES = [*range(26, 33), *range(49, 57)]

_DOMAINS = re.compile(r"(.{75,90}D...Y[YF]C).{5,30}?([WF]G.GT.{3,5})(.{90,})?")


def load_templates(em_directory):
    """Return lists of V segments, J segments and constant domains, for heavy and light chains."""
    templates = {"W": ([], [], []), "F": ([], [], [])}
    for entry in TEMPLATE_ENTRIES:
        for chain in gemmi.read_structure(str(em_directory / f"{entry}.pdb"))[0]:
            sequence = gemmi.one_letter_code([residue.name for residue in chain.get_polymer()])
            if match := _DOMAINS.match(sequence):
                for segments, segment in zip(templates[match[2][0]], match.groups(), strict=True):
                    if segment and segment not in segments:
                        segments.append(segment)
    return templates


def generate_chain(templates, seed):
    """Return one chain's sequence. 80% have a constant domain, and 20% of those a chain break."""
    rng = random.Random(seed)
    chain_type = rng.choice("WF")
    variable, joining, constant = map(rng.choice, templates[chain_type])
    mutation_rate = rng.uniform(0, 0.15)
    variable = "".join(
        rng.choice(AMINO_ACIDS)
        if rng.random() < (0.4 if index in CDR1_CDR2_INDICES else mutation_rate)
        else letter
        for index, letter in enumerate(variable)
    )
    cdr3_length = rng.randint(8, 22) if chain_type == "W" else rng.randint(8, 11)
    cdr3 = "".join(rng.choices(CDR_AMINO_ACIDS, k=cdr3_length))
    if rng.random() < 0.2:
        constant = f"{constant[:14]}/{constant[rng.randint(17, 22) :]}"
    constant = constant[: -rng.randint(1, 6)] if rng.random() < 0.8 else ""
    return variable[rng.randint(0, 2) :] + cdr3 + joining + constant

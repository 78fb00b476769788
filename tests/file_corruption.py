"""Seeded random corruption of file content, for fuzz tests."""

import math
import re
import struct

FUZZ_TOKENS = [
    *(b"", b" ", b"?", b".", b"-", b"'", b'"', b";", b",", b"\t", b"\n", b"\r", b"#", b"\0"),
    *(b"0", b"-1", b"nan", b"inf", b"1e400", b"9999.999", b"99999999999999999999", b"2147483647"),
    *(b"\xc3\xa9", b"\xff", b"\xe2\x80\xa8", b"\xc2\xb2", b"A" * 300, b"&#0;", b"(1-999999999)"),
    *(b"loop_", b"data_x", b"\nEND\n", b"\nTER\n", b"\nMODEL 2\n", b"\nENDMDL\n", b"HOH", b"CA"),
]
FUZZ_WORDS = [
    *(struct.pack("<i", value) for value in (0, -1, 1, 3, 19, 700, 2**31 - 1, -(2**31))),
    *(struct.pack("<f", value) for value in (1e-30, 0.01, 179.99, 1e5, 3e38, math.inf, math.nan)),
]


def corrupt_words(content, rng, word_count):
    """Return `content` with 1 to 3 of its first `word_count` 32-bit words replaced."""
    for index in rng.sample(range(word_count), rng.randint(1, 3)):
        content = content[: 4 * index] + rng.choice(FUZZ_WORDS) + content[4 * index + 4 :]
    return content


def corrupt_bytes(content, rng):
    """Return `content` with 1 to 4 random edits, biased towards the header."""
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(content) // rng.choice([1, 3]) + 1)
        token, end = rng.choice(FUZZ_TOKENS), offset + rng.choice([1, 8, 81, 2000])
        word = re.compile(rb"[\w.-]+").search(content, offset)
        line_start = content.rfind(b"\n", 0, offset) + 1
        next_line_start = content.find(b"\n", offset) + 1 or len(content)
        content = rng.choice(
            [
                content[:offset],
                content[:offset] + content[end:],
                content[:end] + content[offset:],
                content[:offset] + token + content[offset:],
                content[:offset] + token + content[offset + len(token) :],
                content[:offset] + rng.randbytes(1) + content[offset + 1 :],
                content[:line_start] + content[next_line_start:],
                content[:next_line_start] + content[line_start:],
                *([content[: word.start()] + token + content[word.end() :]] * 4 if word else []),
            ]
        )
    return content

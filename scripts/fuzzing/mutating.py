"""Mutations of text that keep its syntax. Changed bytes seldom get past a JSON or TOML parser."""

import random
import re

import atheris

VALUE = re.compile(rb'"[^"\n]*"|-?\d[\d.eE+-]*|true|false|null|\[[^\[\]]*\]|\{[^{}]*\}')
ODD_NUMBERS = b"0 1 -1 2 3 0.5 255 256 65536 4294967296 18446744073709551616 1e-320 1e308 1e999 NaN"
ODD_OTHERS = rb'null true false "" "0" "x" ".." "\u0000" "\ud800" "\u00b2" [] [[]] [null] [0] {}'
ODD_VALUES = [*ODD_NUMBERS.split(), *ODD_OTHERS.split(), b"9" * 400]


def mutate(data, max_size, seed):
    """Half the time, where the data is text, one value becomes an odd one or another of its own."""
    draw = random.Random(seed)
    is_text = b"\0" not in data[1:]  # The first byte may choose a file.
    if is_text and draw.random() < 0.5:
        value = VALUE.search(data, draw.randrange(len(data) + 1))
        if value:
            other = draw.choice(draw.choice([ODD_VALUES, VALUE.findall(data)]))
            return (data[: value.start()] + other + data[value.end() :])[:max_size]
    return atheris.Mutate(data, max_size)

"""Seeded damage to a valid file. Each function takes its bytes and a `random.Random`."""

import io
import json
import re
import zipfile

import tifffile

NUMBERS = [0, 1, 2, 3, 7, 255, 256, 4000, 2**16 - 1, 2**16, 2**31 - 1, 2**32 - 1]
WORDS = [
    *map(str, NUMBERS),
    *("", " ", "-1", "0.5", "1,5", "1e9", "1e999", "nan", "inf", "9" * 5000, "1_0", "٣", "²"),
    *("\0", "\n", '"', "\\", "..", "/", "é前", "true", "null", "[]", "{}", "[" * 2000, "&x;", "<"),
]
VALUES = [None, True, "", "x", "\ud800", -1, 0, 0.5, 1e308, 10**400, float("nan"), [], [[]], {}]


def in_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(1 + min(len(data), rng.choice([200, 1000, len(data), len(data)])))
        number = rng.choice(NUMBERS).to_bytes(4, rng.choice(["little", "big"]))
        new, replaced = rng.choices(
            [(rng.randbytes(1), 1), (number, 4), (rng.randbytes(3), 0), (b"", 5), (b"", len(data))],
            [20, 6, 1, 1, 1],
        )[0]
        data[at : at + replaced] = new
    return bytes(data)


def in_words(data, rng):
    """Another word, number or line takes the place of one."""
    if rng.random() < 0.2:
        return in_bytes(data, rng)
    parts = re.split(rng.choice([rb"([\w.+]+)", rb'(?<==")([^"]*)', rb"(<[^>]*>|.*\n)"]), data)
    for _ in range(rng.choice([1, 1, 2, 3]) * (len(parts) > 1)):
        other = rng.choice(WORDS).encode() if rng.random() < 0.7 else rng.choice(parts[1::2])
        parts[rng.randrange(1, len(parts), 2)] = other
    return b"".join(parts)


def in_json(data, rng):
    """One value is replaced or removed."""
    if rng.random() < 0.2:
        return in_words(data, rng)
    inner = document = json.loads(data)
    while True:
        outer, key = inner, rng.choice(list(inner if type(inner) is dict else range(len(inner))))
        inner = outer[key]
        if not (inner and type(inner) in (dict, list) and rng.random() < 0.9):
            break
    if rng.random() < 0.2:
        del outer[key]
    else:
        outer[key] = rng.choice(VALUES)
    return json.dumps(document).encode()


def in_zip(data, rng):
    if rng.random() < 0.3:
        return in_bytes(data, rng)
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        hit = rng.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 12])
        for name in old.namelist():
            new.writestr(name, in_words(old.read(name), rng) if name == hit else old.read(name))
    return out.getvalue()


def in_tiff(data, rng):
    """Mostly a tag's type, count or value."""
    if rng.random() < 0.4:
        return in_bytes(data, rng)
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        tags = [tag.offset for page in tiff.pages for tag in page.tags]
    data = bytearray(data)
    for tag in rng.sample(tags, rng.choice([1, 1, 2])):
        at = tag + rng.choice([0, 2, 4, 8, 8, 8])
        size = 2 if at < tag + 4 else 4
        data[at : at + size] = rng.choice(NUMBERS).to_bytes(4, "little")[:size]
    return bytes(data)

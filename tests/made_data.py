"""Small made-up samples, predictions and annotation files."""

from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from acinus.datasets.manifest import Sample
from acinus.evaluation.scales import CLINICAL
from acinus.evaluation.scored import Scored
from acinus.tables import write_table

_NUMBERS = count()


def sample(label="benign", **fields):
    name = f"{next(_NUMBERS)}.png"
    return Sample(name, Path(name), label=label, **fields)


def scored(truth, called=None, probabilities=None, groups=None, scale=CLINICAL["patterns"]):
    groups = range(len(truth)) if groups is None else groups
    samples = [sample(patient=f"{group:06}") for group in groups]
    called = probabilities.argmax(axis=1) if called is None else called
    return Scored(samples, scale, np.array(truth), np.array(called), probabilities)


def noise(path, size=(40, 40)):
    """An image unlike any other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(next(_NUMBERS))
    Image.fromarray(rng.integers(256, size=(size[1], size[0], 3), dtype="u1")).save(path)
    return path


def table(path, rows):
    write_table(path, list(dict.fromkeys(name for row in rows for name in row)), rows)
    return path


def box(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def region(points, **attributes):
    stated = " ".join(f'{name}="{value}"' for name, value in ({"Type": 0} | attributes).items())
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f"<Region {stated}><Vertices>{vertices}</Vertices></Region>"


def imagescope(path, layers, mpp=""):
    """`layers` maps each layer's name to its regions."""
    body = "".join(
        f'<Annotation Name="{name}" LineColor="255"><Regions>{"".join(own)}</Regions></Annotation>'
        for name, own in layers.items()
    )
    path.write_text(f'<Annotations MicronsPerPixel="{mpp}">{body}</Annotations>', "utf-8")
    return path


def feature(name, *rings):
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]},
        "properties": {"objectType": "annotation", "classification": {"name": name}},
    }

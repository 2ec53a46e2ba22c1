"""The cribriform part's calls on tiles of pattern 4, beside their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from acinus.datasets.contents import first_reading
from acinus.datasets.cribriform_tiles import CLASSES, PATTERN_4, cribriform_tiles, images_for
from acinus.datasets.faults import settle
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.pixel_labels import MaskTile
from acinus.errors import DataError, ModelError, SlideError
from acinus.evaluation.choices import Choices
from acinus.evaluation.scales import Scale
from acinus.evaluation.scored import Scored
from acinus.evaluation.unseen import unseen_by
from acinus.evaluation.windows import in_batches
from acinus.models.cribriform import cribriform_chances, whitened
from acinus.models.embedder import Embedder
from acinus.models.folder import Model
from acinus.progress import Progress
from acinus.slides.pixels import resize
from acinus.units import Floats, Rgb

SCALE = Scale("ordered", CLASSES)
TRUE_MASKS = "Tiles were whitened by their own masks. In grading, the pattern map does that."


def score_cribriform(
    model: Model, manifest: Manifest, choices: Choices, progress: Progress
) -> tuple[Scored, Manifest]:
    if (part := model.card.cribriform) is None:
        raise ModelError(f"The model {model.card.about.name} has no cribriform part.")
    embedder = model.embedder(part.embedding)
    manifest, cut = cribriform_tiles(
        manifest, part.embedding, part.min_share, choices.class_map, None, progress
    )
    manifest = unseen_by(settle(manifest, choices.skip_faulty), model, choices)
    tiles = [tile for sample in manifest.samples for tile in cut[sample.key]]
    chances = cribriform_chances(
        model.cribriform_head, whitened_features(tiles, embedder, progress)
    )
    scored = scored_chances([tile.sample for tile in tiles], chances, part.threshold)
    return scored, manifest.changed(notes=[TRUE_MASKS])


def whitened_features(tiles: Sequence[MaskTile], embedder: Embedder, progress: Progress) -> Floats:
    images, samples = images_for(embedder.embedding), [tile.sample for tile in tiles]
    size, stains = images.network.window_px, images.fit_stains(samples)

    def prepared() -> Iterator[tuple[int, Rgb]]:
        for done, (index, image) in enumerate(first_reading(images, samples), 1):
            if isinstance(image, SlideError):
                raise DataError(f"{samples[index].origin}: {image}")
            inside = tiles[index].labels.values(PATTERN_4, (size, size)) == 1
            yield index, whitened(resize(image, size, size), inside)
            progress("Embedding", done, len(tiles))

    features = np.empty((len(tiles), embedder.embedding.width), np.float32)
    for rows, found in in_batches(prepared(), stains, embedder, embedder.batch_size):
        features[rows] = found
    return features


def scored_chances(samples: Sequence[Sample], chances: Floats, threshold: float) -> Scored:
    scored = Scored.of(samples, SCALE, CLASSES, np.column_stack([1 - chances, chances]))
    return replace(scored, called=(chances >= threshold).astype(int))

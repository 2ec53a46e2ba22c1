"""Ready-made phantoms: the demo's cases, and random ones to train and test on."""

import numpy as np

from acinus.datasets.phantom.geometry import GROWTHS, Core, Phantom, Stretch

DEMO_CASES = {
    "benign": Phantom([Core(7, slant=-6, bend=25, fold_mm=4.5)], seed=1),
    "small-focus": Phantom([Core(7, tumour=[Stretch(4.2, 5.2, "gleason3")], wave=18)], seed=2),
    "curved": Phantom(
        [
            Core(
                9,
                tumour=[
                    Stretch(1.0, 2.6, "gleason3"),
                    Stretch(4.2, 6.0, "gleason3"),
                    Stretch(6.0, 7.4, "cribriform"),
                ],
                bend=-85,
            )
        ],
        seed=3,
    ),
    "broken-and-marked": Phantom(
        [
            Core(
                8,
                tumour=[Stretch(3.6, 6.0, "gleason4"), Stretch(6.0, 7.0, "gleason5")],
                slant=8,
                breaks_mm=[2.6],
                blur_mm=(0, 0.9),
                pen_mm=1.7,
            )
        ],
        seed=4,
    ),
}


def random_phantom(seed: int) -> Phantom:
    """One core with up to three stretches of tumour. A quarter are benign, and many foci small."""
    rng = np.random.default_rng(seed)
    length, start, tumour = rng.uniform(4.5, 7), rng.uniform(0, 1.2), []
    for _ in range(rng.integers(4)):
        end = min(length, start + rng.choice([rng.uniform(0.3, 0.7), rng.uniform(1, 2.2)]))
        if end - start >= 0.3:
            tumour.append(Stretch(start, end, GROWTHS[rng.integers(1, len(GROWTHS))]))
        start = end + rng.choice([0, rng.uniform(0.6, 1.2)])
    core = Core(
        length,
        width_mm=rng.uniform(0.6, 0.9),
        tumour=tumour,
        slant=rng.uniform(-20, 20),
        bend=rng.uniform(-70, 70),
        wave=rng.uniform(-15, 15),
        stain=rng.uniform(0.7, 1.2),
    )
    return Phantom([core], seed)

"""What the work cannot go below: the bare networks, on tiles that are already in memory."""

import subprocess
import sys

import numpy as np
from timing import seconds

from acinus.allocator import keep_freed_memory
from acinus.models.classifier import Classifier

BATCHES = 10


def network_seconds(classifier: Classifier, windows: int) -> float:
    side, size = classifier.network.window_px, classifier.batch_size
    tiles = np.random.default_rng(0).integers(256, size=(size, side, side, 3), dtype="u1")
    classifier.run({"tiles": tiles})
    taken = seconds(lambda: [classifier.run({"tiles": tiles}) for _ in range(BATCHES)])
    return taken * windows / (BATCHES * size)


def resnet_seconds(tiles: int) -> float:
    """In a process of its own, since its setting of the allocator would last."""
    return tiles * float(subprocess.check_output([sys.executable, __file__]))


def _resnet_seconds_a_tile() -> float:
    """timm's ResNet-18 at its best here: channels last, in batches of 16, on scaled tensors."""
    import timm
    import torch

    keep_freed_memory()
    layout = {"memory_format": torch.channels_last}
    network = timm.create_model("resnet18", num_classes=0).eval().to(**layout)
    images = torch.randn(16, 3, 224, 224).to(**layout)
    with torch.inference_mode():
        network(images)
        return seconds(lambda: [network(images) for _ in range(BATCHES)]) / (BATCHES * len(images))


if __name__ == "__main__":
    print(_resnet_seconds_a_tile())

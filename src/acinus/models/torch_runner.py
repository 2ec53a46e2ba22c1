"""Run a network with PyTorch, on a GPU where there is one."""

import torch

from acinus.models.card import Network, PatternsPart
from acinus.models.classifier import CPU_BATCH_PIXELS, GPU_BATCH_PIXELS, Classifier
from acinus.models.runner import Arrays
from acinus.models.weights import load_classifier
from acinus.nets.device import choose_device
from acinus.nets.tile_classifier import Probabilities, TileClassifier


def stored_classifier(
    weights: bytes, part: PatternsPart, device: torch.device | None = None
) -> Classifier:
    module = load_classifier(weights, part).to(device or choose_device()).eval()
    return live_classifier(module, part.network, part.classes)


def live_classifier(
    module: TileClassifier, network: Network, classes: tuple[str, ...]
) -> Classifier:
    device, probabilities = module.mean.device, Probabilities(module)

    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        tensors = {name: torch.tensor(array, device=device) for name, array in inputs.items()}
        return {"probabilities": probabilities(**tensors).cpu().numpy()}

    pixels = CPU_BATCH_PIXELS if device.type == "cpu" else GPU_BATCH_PIXELS
    return Classifier(network, classes, run, pixels)

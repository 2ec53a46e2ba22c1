"""Run a network with PyTorch, on a GPU where there is one."""

import torch

from acinus.models.card import PatternsPart
from acinus.models.runner import Arrays, Runner
from acinus.models.weights import load_classifier
from acinus.nets.device import choose_device
from acinus.nets.tile_classifier import Probabilities


def torch_runner(weights: bytes, part: PatternsPart) -> Runner:
    return module_runner(Probabilities(load_classifier(weights, part)).to(choose_device()).eval())


def module_runner(module: Probabilities) -> Runner:
    device = next(module.parameters()).device

    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        tensors = {name: torch.tensor(array, device=device) for name, array in inputs.items()}
        return {"probabilities": module(**tensors).cpu().numpy()}

    return run

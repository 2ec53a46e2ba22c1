"""Run a network with PyTorch, on a GPU where there is one."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from acinus.models.card import Card
from acinus.models.classifier import Classifier
from acinus.models.features import Encoder
from acinus.models.networks import load_network
from acinus.models.patterns_part import Network
from acinus.models.runner import CPU_BATCH_PIXELS, GPU_BATCH_PIXELS, Arrays, Runner
from acinus.nets.device import choose_device, fast_dtype
from acinus.nets.folding import fold_batch_norms
from acinus.nets.pixels import PixelNetwork, Probabilities


def torch_runner(network: Callable[..., Mapping[str, Tensor]], device: torch.device) -> Runner:
    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        tensors = {
            name: torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)
            for name, array in inputs.items()
        }
        return {name: found.cpu().numpy() for name, found in network(**tensors).items()}

    return run


def batch_pixels(device: torch.device) -> int:
    return CPU_BATCH_PIXELS if device.type == "cpu" else GPU_BATCH_PIXELS


def stored_runner(card: Card, file: str, weights: bytes, device_name: str) -> tuple[Runner, int]:
    device = choose_device(device_name)
    network = load_network(card, file, weights).to(device).eval()
    return torch_runner(network, device), batch_pixels(device)


def hub_runner(encoder: Encoder, device_name: str) -> tuple[Runner, int]:
    from acinus.models.encoder_loading import load_entry

    return encoder_runner(load_entry(encoder, download=False)[1], choose_device(device_name))


def encoder_runner(
    network: nn.Module, device: torch.device, half: bool | None = None
) -> tuple[Runner, int]:
    """Unless `half` says otherwise, only a CUDA GPU works in half precision."""
    dtype = fast_dtype(device) if (device.type == "cuda" if half is None else half) else None
    fold_batch_norms(network.eval())
    network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if dtype in (None, torch.float32):
        return torch_runner(network, device), batch_pixels(device)
    return torch_runner(torch.autocast(device.type, dtype)(network), device), batch_pixels(device)


def live_classifier(module: PixelNetwork, network: Network, classes: tuple[str, ...]) -> Classifier:
    device = module.mean.device
    run = torch_runner(Probabilities(module), device)
    return Classifier(network, classes, run, batch_pixels(device))

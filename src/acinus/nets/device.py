"""Where networks run, and at which precision."""

import torch
from torch import Tensor, nn

from acinus.errors import UsageError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is a CUDA GPU, else Apple's GPU, else the CPU."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["cuda"] * bool(present) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name != "auto" and name not in present:
        raise UsageError(f"There is no device {name!r} here; use auto, {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)


def devices_for(name: str) -> list[str]:
    """`auto` and `cuda` stand for every CUDA GPU."""
    if choose_device(name).type == "cuda" and name in ("auto", "cuda"):
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(choose_device(name))]


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def mend_half_gradients(network: nn.Module) -> None:
    """In bfloat16 on a CPU, PyTorch gives a convolution of a 1 px map a random weight gradient."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and max(layer.kernel_size) > 1:
            layer.register_forward_hook(_one_pixel_in_float32)


def _one_pixel_in_float32(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    if min(inputs[0].shape[2:]) > 1:
        return output
    with torch.autocast("cpu", enabled=False):
        exact: Tensor = layer.forward(inputs[0].float())
    return exact.to(output.dtype)

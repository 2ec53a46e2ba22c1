"""A backbone's weights from a bare state dict or an original DINO checkpoint."""

import argparse
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

NOT_WEIGHTS = "it is damaged, or holds more than weights"
State = dict[str, Tensor]
_SIZES = {128: "nano", 192: "tiny", 384: "small", 512: "medium", 768: "large"}
_VIT_SIZES = _SIZES | {768: "base", 1024: "large"}
_RESNETS = {(2, False): 18, (6, False): 34, (6, True): 50, (23, True): 101, (36, True): 152}
"""By the blocks of the third stage, and whether they are bottlenecks."""
_NUMPY_NAMES = ("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype")


def read_state(file: Path) -> State:
    """Of a checkpoint's teacher, without any head. No pickled code is run."""
    state: Any
    if file.suffix == ".safetensors":
        state = load_file(file)
    else:
        # DINO stores its arguments, and its optimiser's rates as NumPy scalars.
        unread: list[Any] = [(_unread(), name) for name in _NUMPY_NAMES]
        try:
            with torch.serialization.safe_globals([argparse.Namespace, *unread]):
                state = torch.load(file, "cpu", weights_only=True)
        except OSError:
            raise
        except Exception as error:  # PyTorch's own message advises running the file's code
            raise ValueError(NOT_WEIGHTS) from error
    for key in ("teacher", "state_dict", "model"):
        state = state.get(key, state) if isinstance(state, dict) else {}
    state = state if isinstance(state, dict) else {}
    named = {re.sub(r"^(module\.|backbone\.)+", "", str(name)): own for name, own in state.items()}
    return {
        name: own
        for name, own in named.items()
        if isinstance(own, Tensor) and not name.startswith(("head.", "fc."))
    }


def architecture_of(state: State) -> str:
    """timm's name for it, among the kinds that DINO trains. Loading then checks every shape."""

    def blocks(prefix: str) -> int:
        return len({name.split(".")[1] for name in state if name.startswith(f"{prefix}.")})

    width = state["cls_token"].shape[-1] if "cls_token" in state else 0
    if blocks("cls_attn_blocks") and width in _SIZES:
        patch = 16 if "patch_embed.proj.6.0.weight" in state else 8
        return f"xcit_{_SIZES[width]}_{blocks('blocks')}_p{patch}_224"
    patch = state.get("patch_embed.proj.weight", torch.empty(0)).shape[-1]
    if patch in (8, 16) and width in _VIT_SIZES:
        return f"vit_{_VIT_SIZES[width]}_patch{patch}_224"
    if layers := _RESNETS.get((blocks("layer3"), "layer3.0.conv3.weight" in state)):
        return f"resnet{layers}"
    raise ValueError("it holds no XCiT, ViT/8, ViT/16 or ResNet")


def _unread() -> type:
    """A class that takes a pickled object's place, and keeps nothing of it."""
    return type("Unread", (), dict.fromkeys(("__init__", "__setstate__"), lambda *_: None))

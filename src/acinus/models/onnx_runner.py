"""Run a network on the CPU with ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from acinus.errors import ModelError
from acinus.models.runner import Arrays, Ready, Runner
from acinus.threads import CORES

SLICE_PIXELS = 2**16
MOST_SLICES = 64
_OTHER_FILES = "session.model_external_initializers_file_folder_path"


def onnx_runner(weights: bytes, *, frugal: bool = False, threads: int = CORES) -> Runner:
    """`frugal` gives memory back at once, as suits inputs whose size varies widely."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # 0 is a thread pinned to each physical core, which suits only one who has them all.
    options.intra_op_num_threads = 0 if threads == os.cpu_count() else threads
    options.enable_cpu_mem_arena = options.enable_mem_pattern = not frugal
    # Idle threads that spin would take the cores from the threads that decode the slide.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A graph can name any file under this folder as its weights, and give them back as results.
    # By default that is the working folder; under a file there is nothing.
    options.add_session_config_entry(_OTHER_FILES, __file__)
    try:
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"The model's network cannot be loaded: {error}") from error
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, dict(inputs)), strict=True))

    return run


def tile_runner(weights: bytes, side: int) -> Ready:
    """Each core takes a few tiles through the whole network.

    Sharing every layer instead would make all cores wait, at each layer, for one that is slower
    or is decoding the slide.
    """
    one, step = onnx_runner(weights, threads=1), max(1, SLICE_PIXELS // side**2)

    def run(inputs: Arrays) -> Arrays:
        if len(starts := range(0, len(inputs["tiles"]), step)) < 2:
            return one(inputs)
        slices = [{name: own[at : at + step] for name, own in inputs.items()} for at in starts]
        with ThreadPoolExecutor(CORES) as pool:
            parts = list(pool.map(one, slices))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    return Ready(run, min(MOST_SLICES, 4 * CORES) * step * side**2, step)

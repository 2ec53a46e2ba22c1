"""Run a network on the CPU with ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from acinus.errors import ModelError
from acinus.models.runner import Arrays, Runner
from acinus.threads import CORES


def onnx_runner(weights: bytes, *, frugal: bool = False) -> Runner:
    """`frugal` gives memory back at once, as suits inputs whose size varies widely."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Left to itself, it starts a thread for each of the machine's cores, and pins it there.
    options.intra_op_num_threads = 0 if os.cpu_count() == CORES else CORES
    options.enable_cpu_mem_arena = options.enable_mem_pattern = not frugal
    # Idle threads that spin would take the cores from the threads that decode the slide.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"The model's network cannot be loaded: {error}") from error
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, dict(inputs)), strict=True))

    return run

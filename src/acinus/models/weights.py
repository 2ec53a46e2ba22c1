"""One weights file for both runners.

It is an ONNX graph whose tensors keep their PyTorch names, so PyTorch can load them back. Matrices
and kernels are stored in float16 and widened on loading. Vectors stay in float32, since a
batch-norm variance can lie outside float16's range.
"""

import copy
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxscript import ir, optimizer

from acinus.errors import ModelError
from acinus.models.card import Network, PatternsPart
from acinus.nets.tile_classifier import Probabilities, TileClassifier

_HALF = ":float16"
MAX_WEIGHTS = 500_000_000
"""The graph passes through one message of 2 GB at most, while still in float32."""


def build_classifier(network: Network, classes: int, *, pretrained: bool = False) -> TileClassifier:
    shape = network.backbone, network.stages, network.window_px, network.normalise
    return TileClassifier(*shape, classes, pretrained=pretrained)


def export_classifier(classifier: TileClassifier, network: Network) -> bytes:
    if sum(parameter.numel() for parameter in classifier.parameters()) > MAX_WEIGHTS:
        raise ModelError(f"{network.backbone} is over the limit of {MAX_WEIGHTS:,} weights.")
    module = Probabilities(copy.deepcopy(classifier)).cpu().eval()
    inputs = {"tiles": torch.zeros(2, network.window_px, network.window_px, 3, dtype=torch.uint8)}
    if network.stain == "macenko":
        inputs["stain"] = torch.eye(3).repeat(2, 1, 1)
    for layer in module.modules():
        if hasattr(layer, "fused_attn"):  # the exporter fails on it where attention has a bias
            layer.fused_attn = False  # type: ignore[assignment]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["probabilities"],
                dynamic_shapes=[{0: "batch"}] * len(inputs),
                opset_version=18,
                optimize=False,  # folding would rename tensors; ONNX Runtime folds on loading
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(
            f"PyTorch cannot store {network.backbone} as ONNX: choose another backbone."
        ) from error
    assert program is not None
    _drop_zero_biases(program.model)
    model = program.model_proto
    _drop_source_notes(model)
    _store_in_half(model.graph)
    return model.SerializeToString()


def load_classifier(weights: bytes, part: PatternsPart) -> TileClassifier:
    classifier = build_classifier(part.network, len(part.classes))
    stored = {
        t.name.removesuffix(_HALF): t for t in onnx.load_from_string(weights).graph.initializer
    }
    for name, tensor in Probabilities(classifier).state_dict().items():
        if not tensor.is_floating_point():
            continue  # counters that inference never reads
        found = stored.get(name)
        if found is None or found.external_data or tuple(found.dims) != tensor.shape:
            raise ModelError(f"The model's weights do not fit {part.network.backbone} at {name}.")
        tensor.copy_(torch.tensor(numpy_helper.to_array(found)))
    return classifier


def _drop_zero_biases(model: ir.Model) -> None:
    """The exporter builds zeros at run time for a convolution that has no bias. They would keep
    ONNX Runtime from fusing it with its batch norm, which halves the speed."""
    for node in model.graph:
        bias = node.inputs[2] if node.op_type == "Conv" and len(node.inputs) > 2 else None
        if bias is not None and (maker := bias.producer()) and maker.op_type == "Expand":
            node.replace_input_with(2, None)
    optimizer.remove_unused_nodes(model)


def _drop_source_notes(model: onnx.ModelProto) -> None:
    """The exporter records stack traces, and with them the paths on the trainer's machine."""
    graph = model.graph
    nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
    del graph.value_info[:]
    items: list[Any] = [model, graph, *nodes, *graph.input, *graph.output, *graph.initializer]
    for item in items:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def _store_in_half(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, name + _HALF))
            widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, widen)

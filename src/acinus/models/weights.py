"""One weights file for both runners.

It is an ONNX graph whose tensors keep their PyTorch names, so PyTorch can load them back. Matrices
and kernels are stored in float16 and widened on loading. Vectors stay in float32, since a
batch-norm variance can lie outside float16's range.
"""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from acinus.errors import ModelError

_HALF = ":float16"
MAX_WEIGHTS = 500_000_000
"""The graph passes through one message of 2 GB at most, while still in float32."""


def export_network(
    network: nn.Module, inputs: Mapping[str, Tensor], axes: Sequence[dict[int, str]], name: str
) -> bytes:
    """`network` returns named tensors, and `axes` name each input's sides that may vary."""
    if sum(parameter.numel() for parameter in network.parameters()) > MAX_WEIGHTS:
        raise ModelError(f"{name} is over the limit of {MAX_WEIGHTS:,} weights.")
    module = copy.deepcopy(network).cpu().eval().requires_grad_(False)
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
                output_names=list(module(**inputs)),
                dynamic_shapes=list(axes),
                opset_version=18,
                optimize=False,  # folding would rename tensors; ONNX Runtime folds on loading
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(f"PyTorch cannot store {name} as ONNX: choose another network.") from error
    assert program is not None
    _drop_zero_biases(program.model)
    model = program.model_proto
    _drop_source_notes(model)
    _store_in_half(model.graph)
    return model.SerializeToString()


def refilled(weights: bytes, network: nn.Module) -> bytes:
    """The file of a network of the same shape, with this one's values. Much faster than export."""
    model, state = onnx.load_from_string(weights), network.state_dict()
    for tensor in model.graph.initializer:
        if (own := state.get(tensor.name.removesuffix(_HALF))) is not None:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            tensor.CopyFrom(numpy_helper.from_array(own.cpu().numpy().astype(dtype), tensor.name))
    return model.SerializeToString()


def load_weights[M: nn.Module](network: M, weights: bytes) -> M:
    stored = {
        t.name.removesuffix(_HALF): t for t in onnx.load_from_string(weights).graph.initializer
    }
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue  # counters that inference never reads
        found = stored.get(name)
        if found is None or found.external_data or tuple(found.dims) != tensor.shape:
            raise ModelError(f"The model's weights do not fit its card at {name}.")
        tensor.copy_(torch.tensor(numpy_helper.to_array(found)))
    return network


def _drop_zero_biases(model: Any) -> None:
    """The exporter builds zeros at run time for a convolution that has no bias. They would keep
    ONNX Runtime from fusing it with its batch norm, which halves the speed."""
    from onnxscript import optimizer  # large, and only an export needs it

    for node in model.graph:
        bias = node.inputs[2] if node.op_type == "Conv" and len(node.inputs) > 2 else None
        if bias is not None and (maker := bias.producer()) and maker.op_type == "Expand":
            node.replace_input_with(2, None)
    optimizer.remove_unused_nodes(model)


def _drop_source_notes(model: onnx.ModelProto) -> None:
    """The exporter records stack traces, and with them the paths on the trainer's machine."""
    graphs, nodes = [model.graph], [node for function in model.functions for node in function.node]
    items: list[Any] = [model, *model.functions]
    for graph in graphs:  # grows by the bodies of loops
        del graph.value_info[:]
        nodes += graph.node
        graphs += [own.g for node in graph.node for own in node.attribute if own.HasField("g")]
        items += [graph, *graph.input, *graph.output, *graph.initializer]
    items += nodes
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

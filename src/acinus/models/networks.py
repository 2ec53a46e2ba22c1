"""Each part's PyTorch network: built from its settings, stored, and loaded back."""

from functools import lru_cache

import onnx
import torch
from torch import nn

from acinus.errors import ModelError
from acinus.models.card import Card
from acinus.models.cribriform import CRIBRIFORM_FILE
from acinus.models.grader import GROUPS, Aggregator, Loss
from acinus.models.patterns_part import PATTERNS_FILE, Network, PatternsPart
from acinus.models.weights import export_network, load_weights, refilled
from acinus.nets.abmil import GatedAttention
from acinus.nets.backbones import Pretrained
from acinus.nets.feature_heads import BagGrader, CribriformMlp
from acinus.nets.pixels import Probabilities
from acinus.nets.tile_classifier import Features, TileClassifier, TileEncoder
from acinus.nets.transmil import TransMil
from acinus.nets.unet import UNet

PatternNetwork = TileClassifier | UNet


def build_classifier(
    network: Network, classes: int, *, pretrained: Pretrained = False
) -> PatternNetwork:
    if network.decoder:
        return UNet(network, classes, network.decoder, pretrained)
    return TileClassifier(network, classes, pretrained)


def build_grader(features: int, settings: Aggregator, loss: Loss, dropout: float = 0) -> BagGrader:
    width, heads, aggregator = settings.width, settings.heads, nn.Module()
    if settings.kind == "transmil":
        aggregator = TransMil(width, heads)
    else:
        layers = 2 if settings.kind == "transformer" else 0
        aggregator = GatedAttention(width, settings.attention_width, layers, heads)
    return BagGrader(features, width, aggregator, dropout, GROUPS, ordinal=loss == "coral")


def export_classifier(classifier: PatternNetwork, network: Network) -> bytes:
    classes = len(next(classifier.head.parameters()))
    return refilled(_pixel_graph(network, classes), Probabilities(classifier))


def export_encoder(encoder: TileEncoder, network: Network) -> bytes:
    return refilled(_pixel_graph(network, None), Features(encoder))


@lru_cache(4)
def _pixel_graph(network: Network, classes: int | None) -> bytes:
    """One export serves the trial before training, every fold, and the run's own model."""
    module = (
        Probabilities(build_classifier(network, classes))
        if classes
        else Features(TileEncoder(network))
    )
    inputs = {"tiles": torch.zeros(2, network.window_px, network.window_px, 3, dtype=torch.uint8)}
    if network.stain != "none":
        inputs["stain"] = torch.eye(3).repeat(2, 1, 1)
    axes = [{0: "batch"}] * len(inputs)
    return export_network(module, inputs, axes, network.backbone)


def export_grader(grader: BagGrader, settings: Aggregator, loss: Loss) -> bytes:
    return refilled(_grader_graph(len(grader.standardise.mean), settings, loss == "coral"), grader)


@lru_cache(4)
def _grader_graph(features: int, settings: Aggregator, ordinal: bool) -> bytes:
    """One export serves every member and fold."""
    grader = build_grader(features, settings, "coral" if ordinal else "cross-entropy")
    inputs = {"features": torch.zeros(200, features), "order": torch.arange(156).view(12, 13)}
    return export_network(grader, inputs, [{0: "tiles"}, {0: "rows", 1: "columns"}], "the grader")


def export_cribriform(head: CribriformMlp) -> bytes:
    inputs = {"features": torch.zeros(2, len(head.standardise.mean))}
    return export_network(head, inputs, [{0: "tiles"}], "the cribriform head")


def as_encoder(classifier_weights: bytes) -> bytes:
    """A tile classifier's file, changed to give what its last layer reads."""
    model = onnx.load_from_string(classifier_weights)
    [head] = (node for node in model.graph.node if "classifier.head.1.weight" in node.input)
    model.graph.node.append(onnx.helper.make_node("Identity", [head.input[0]], ["features"]))
    del model.graph.output[1:]
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["batch", "width"])
    )
    return model.SerializeToString()


def load_classifier(weights: bytes, part: PatternsPart) -> PatternNetwork:
    classifier = build_classifier(part.network, len(part.classes))
    load_weights(Probabilities(classifier), weights)
    return classifier


def load_encoder(weights: bytes, network: Network) -> TileEncoder:
    return load_weights(Features(TileEncoder(network)), weights).classifier


def load_network(card: Card, file: str, weights: bytes) -> nn.Module:
    """One of a model's files, as runners see it."""
    if card.patterns and file == PATTERNS_FILE:
        return Probabilities(load_classifier(weights, card.patterns))
    if (grader := card.grader) and file in grader.files:
        built = build_grader(grader.features.width, grader.aggregator, grader.loss)
        return load_weights(built, weights)
    if (part := card.cribriform) and file == CRIBRIFORM_FILE:
        return load_weights(CribriformMlp(part.embedding.width, part.hidden), weights)
    for encoder in (embedding.encoder for embedding in card.embeddings):
        if encoder.shape and file == encoder.file:
            return Features(load_encoder(weights, encoder.shape))
    raise ModelError(f"The model has no part that is stored in {file}.")

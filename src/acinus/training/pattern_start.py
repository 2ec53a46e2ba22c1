"""A tile classifier or a U-Net as training starts."""

from collections.abc import Sequence

import torch

from acinus.errors import ModelError
from acinus.models.folder import Model
from acinus.models.networks import PatternNetwork, build_classifier, load_classifier
from acinus.models.patterns_part import PATTERNS_FILE, Network
from acinus.nets.pixels import ShapedNetwork
from acinus.training.backbone_start import Start
from acinus.training.recipe import PixelRecipe


def starting_network(
    settings: Network,
    classes: Sequence[str],
    recipe: PixelRecipe,
    parent: Model | None,
    start: Start | None = None,
) -> PatternNetwork:
    torch.manual_seed(recipe.schedule.seed)
    pretrained = start.weights if start else recipe.pretrained and not parent
    network = build_classifier(settings, len(classes), pretrained=pretrained)
    if parent:
        _start_from(parent, network, classes)
    if recipe.frozen:
        network.freeze_backbone()
    try_out(network, settings)
    return network


@torch.no_grad()
def _start_from(parent: Model, network: PatternNetwork, classes: Sequence[str]) -> None:
    """All but the head, and the head's rows for the classes that both models have."""
    source = load_classifier(parent.weights(PATTERNS_FILE), parent.patterns)
    body = {name: own for name, own in source.state_dict().items() if not name.startswith("head.")}
    network.load_state_dict(body, strict=False)
    for own, theirs in zip(network.head.parameters(), source.head.parameters(), strict=True):
        for row, name in enumerate(classes):
            if name in parent.patterns.classes:
                own[row] = theirs[parent.patterns.classes.index(name)]


@torch.no_grad()
def try_out(network: ShapedNetwork, settings: Network) -> None:
    side = settings.window_px
    try:
        network.eval()(torch.zeros(1, side, side, 3, dtype=torch.uint8))
    except Exception as error:  # timm's models check their input in many ways
        usual = network.backbone.pretrained_cfg["input_size"][-1] * network.haar.shrink
        raise ModelError(
            f"{settings.backbone} cannot take windows of {side} px ({error}). It was made "
            f"for {usual}: try --set network.window_px={usual}."
        ) from error

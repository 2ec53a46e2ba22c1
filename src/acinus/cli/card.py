"""A model's card, for the terminal."""

from collections.abc import Iterator

from acinus.cli.terminal import print_topics
from acinus.models.card import Card
from acinus.models.cribriform import CribriformPart
from acinus.models.features import Encoder
from acinus.models.folder import Model, shipped_names
from acinus.models.grader import GraderPart
from acinus.models.patterns_part import Network, PatternsPart
from acinus.wording import count


def print_card(model: Model) -> None:
    own = [("Hash", model.sha256), ("Folder", model.folder)]
    print_topics([*_lines(model.card), *(("In your lab", line) for line in _steps(model)), *own])


def _steps(model: Model) -> Iterator[str]:
    """How to check a model that grades, and how to adapt it."""
    part = model.card.patterns
    if not (part and part.known_patterns and part.network.mpp) or model.card.about.synthetic:
        return
    name = model.address if model.address in shipped_names() else "FOLDER"
    task = "segmenter" if part.network.decoder else "tiles"
    yield "Check it on a table of your slides, with the columns path, gleason_score and patient:"
    yield f"  acinus evaluate {name} slides.csv --out check"
    yield "Adapt it on slides with all their cancer outlined, and fit its minimum focus on others:"
    options = "--exhaustive --focus-slides others.csv --out mine"
    yield f"  acinus train {task} outlined.csv --from {name} {options}"
    yield "  acinus compare mine/before mine"


def _lines(card: Card) -> Iterator[tuple[str, str]]:
    about = card.about
    yield "Model", about.name + " (SYNTHETIC: trained on drawn tissue)" * about.synthetic
    if about.description:
        yield "Model", about.description
    yield "Licence", about.licence
    if len(card.licences) > 1:
        yield from (("Licence", f"- {source}: {own}") for source, own in card.licences.items())
    yield from (("Limits", f"- {limit}") for limit in about.limits)
    yield from _encoder_lines(card.encoder) if card.encoder else _part_lines(card)
    if card.training:
        for side, counts in card.training.tiles.items():
            yield "Samples", f"{side}: {', '.join(f'{n} {name}' for name, n in counts.items())}"
        yield "Split", card.training.split
        yield from (("Data", caution) for caution in card.training.cautions)
        for ancestor in card.training.ancestors:
            yield (
                "Built of" if card.training.built else "Descends from",
                f"{ancestor.name} ({ancestor.sha256[:12]})",
            )
    for measurement in card.measurements:
        yield "Measured", f"({measurement.part}) " * bool(measurement.part) + measurement.protocol
        yield from (("Measured", f"  {figure}") for figure in measurement.figures)
    yield from (("Credits", f"- {credit}") for credit in about.credits)


def _encoder_lines(encoder: Encoder) -> Iterator[tuple[str, str]]:
    if network := encoder.network:
        scale = f"at {network.mpp:g} µm/px" if network.mpp else "of any scale"
        yield "Encoder", _backbone(network)
        yield "Encoder", f"{encoder.width:,} features from {network.window_px} px tiles {scale}"


def _part_lines(card: Card) -> Iterator[tuple[str, str]]:
    yield from _pattern_lines(card.patterns) if card.patterns else [("Patterns", "not assessed")]
    yield from (("Slide grader", line) for line in _grader_lines(card.grader))
    yield from (("Cribriform", line) for line in _cribriform_lines(card.cribriform))
    parts = {"patterns": card.patterns, "grader": card.grader}
    checks = [
        f"{name}: fitted on {part.familiarity.fitted_on}"
        for name, part in parts.items()
        if part and part.familiarity
    ]
    yield from (("Familiarity", line) for line in checks or ["no check"])


def _backbone(network: Network) -> str:
    facts = [network.backbone]
    if network.depth:
        facts.append(f"with {count(network.depth, 'block')}")
    if network.stages:
        facts.append(f"cut after stage {network.stages}")
    if network.haar_levels:
        facts.append(f"behind {count(network.haar_levels, 'Haar level')} ({network.haar_bands})")
    return f"{', '.join(facts)}; stain normalisation: {network.stain}"


def _pattern_lines(part: PatternsPart) -> Iterator[tuple[str, str]]:
    network, rule = part.network, part.minimum_focus
    calibrated = f"temperature {part.temperature:.2f}" if part.temperature else "not calibrated"
    yield "Patterns", f"{', '.join(part.classes)}; probabilities: {calibrated}"
    yield "Patterns", "U-Net on " * bool(network.decoder) + _backbone(network)
    windows = f"{network.window_px} px windows every {network.stride_px} px"
    windows += f", so with a halo of {network.halo_px} px," * bool(network.decoder)
    if network.mpp is None:
        yield "Patterns", f"images of any scale, resized to {network.window_px} px; not for slides"
        return
    yield "Patterns", f"{windows} at {network.mpp:g} µm/px"
    if not part.known_patterns:
        return
    outlined = f"outlined from {rule.outline_confidence:g}, merged within {rule.merge_um:g} µm"
    yield "Minimum focus", f"{rule.area_mm2:g} mm² at confidence {rule.confidence:g}; {outlined}"
    if rule.spot_area_mm2:
        yield "Minimum focus", f"a focus under it is a spot from {rule.spot_area_mm2:g} mm²"
    upgrade = f"{rule.upgrade_area_mm2:g} mm² at confidence {rule.upgrade_confidence:g}"
    yield "Minimum focus", f"a higher pattern within a focus needs {upgrade}"
    fitted = f"fitted on {rule.fitted_on}" if rule.fitted_on else "not fitted: these are defaults"
    yield "Minimum focus", fitted


def _grader_lines(part: GraderPart | None) -> Iterator[str]:
    if part is None:
        yield "not assessed"
        return
    gate = "no gate" if part.gate is None else f"gate under a Laplacian variance of {part.gate:g}"
    yield f"{part.aggregator.kind} with {part.loss}; {count(len(part.files), 'member')}; {gate}"
    yield f"features: {part.features}"
    if not (fitted := part.calibration):
        yield "not calibrated"
        return
    sets = f"sets of {fitted.coverage:.0%} coverage" if fitted.threshold is not None else "no sets"
    yield f"temperature {fitted.temperature:.2f}, and {sets}, for {fitted.fitted_on} alone"


def _cribriform_lines(part: CribriformPart | None) -> Iterator[str]:
    if part is None:
        yield "not assessed"
        return
    yield f"an MLP on whitened pattern 4, positive from {part.threshold:g}"
    yield f"a focus needs {part.min_focus_mm2:g} mm²"
    yield f"features: {part.embedding}"

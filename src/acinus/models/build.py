"""`acinus model build`: trained parts, joined into one model."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from pathlib import Path

from acinus.errors import ModelError, UsageError
from acinus.models.card import PARTS, About, Ancestor, Card, Training
from acinus.models.folder import CARD_FILE, Model, load_model, save_model
from acinus.models.licences import strictest
from acinus.version import __version__

Source = str | Path | Model


def build_model(
    sources: Sequence[Source] = (),
    *,
    out: str | Path,
    patterns: Source | None = None,
    grader: Source | None = None,
    cribriform: Source | None = None,
    name: str | None = None,
) -> Model:
    """Take every part of each of `sources`, and of the other models the part that is named."""
    out = Path(out)
    if out.is_file() or (out / CARD_FILE).exists():
        raise UsageError(f"{out} already holds a model or is a file: choose another --out.")
    parts = _parts(sources, dict(zip(PARTS, (patterns, grader, cribriform), strict=True)))
    cards = {part: model.card for part, model in parts.items()}
    abouts = [card.about for card in cards.values()]
    licences = {}
    for part, own in cards.items():
        stated = own.licences or {"weights": own.about.licence}
        for line in _of_part(own, part, stated):
            licences[line] = stated.get(line) or stated[line.removeprefix(f"{part}: ")]
    origins = ", ".join(f"{part} from {card.about.name}" for part, card in cards.items())
    card = Card(
        about=About(
            name=name or out.resolve().name,
            description=f"Built of {origins}.",
            licence=strictest(licences.values()),
            synthetic=any(about.synthetic for about in abouts),
            credits=tuple(
                x for p, own in cards.items() for x in _of_part(own, p, own.about.credits)
            ),
            limits=tuple(x for p, own in cards.items() for x in _of_part(own, p, own.about.limits)),
        ),
        licences=licences,
        **{part: getattr(own, part) for part, own in cards.items()},
        training=_joined_training(parts),
        measurements=tuple(
            measured.model_copy(update={"part": part})
            for part, own in cards.items()
            for measured in own.measurements
            if measured.part in (None, part)
        ),
    )
    if card.cribriform and not card.patterns:
        raise ModelError("A cribriform part needs a pattern part: add one with --patterns.")
    Model(out, card, "").check_fit_together()
    weights = {
        file: model.weights(file) for part, model in parts.items() for file in card.files_of(part)
    }
    return save_model(out, card, weights)


def _of_part(card: Card, part: str, lines: Iterable[str]) -> list[str]:
    """What a card says of one part, each line under that part's name."""
    if card.training and card.training.built:
        return [line for line in lines if line.startswith(f"{part}: ")]
    return [f"{part}: {line}" for line in lines]


def _parts(sources: Sequence[Source], named: Mapping[str, Source | None]) -> dict[str, Model]:
    found = {part: load_model(source) for part, source in named.items() if source}
    for part, model in found.items():
        if getattr(model.card, part) is None:
            raise ModelError(f"{model.card.about.name} has no {part} part.")
    for model in map(load_model, [sources] if isinstance(sources, Source) else sources):
        if model.card.encoder:
            raise ModelError(
                f"{model.card.about.name} is an encoder: leave it out, since every part that was "
                "trained on it holds a copy."
            )
        for part in (part for part in PARTS if getattr(model.card, part) and not named[part]):
            if (first := found.setdefault(part, model)).sha256 != model.sha256:
                both = f"{first.card.about.name} and {model.card.about.name}"
                raise UsageError(f"{both} both have a {part} part: choose one with --{part}.")
    if not found:
        raise UsageError("Name the runs or models to join.")
    return {part: found[part] for part in PARTS if part in found}


def _joined_training(parts: Mapping[str, Model]) -> Training:
    """The whole has seen whatever any part has, so none of that can ever score it."""
    own = {part: model.card.training for part, model in parts.items() if model.card.training}
    cautions = [
        x for part, found in own.items() for x in _of_part(parts[part].card, part, found.cautions)
    ]
    cautions += [f"{part}: what it learnt from is not known." for part in parts if part not in own]
    for (first, tested), (second, taught) in permutations(own.items(), 2):
        if set(tested.held_out_ids) & set(taught.seen_ids):
            cautions.append(
                f"The {second} part learnt from some of the {first} part's test side, which so "
                "cannot score the whole. Train the parts with --split RUN to share one split."
            )
    seen = {hashed for found in own.values() for hashed in found.seen_ids}
    held_out = {hashed for found in own.values() for hashed in found.held_out_ids}
    return Training(
        acinus_version=__version__,
        settings={part: parts[part].card.settings_of(part) for part in own},
        table_hashes=tuple(dict.fromkeys(h for found in own.values() for h in found.table_hashes)),
        split=" | ".join(
            line
            for p, found in own.items()
            for line in _of_part(parts[p].card, p, found.split.split(" | "))
        ),
        tiles={
            side if found.built else f"{part}: {side}": counts
            for part, found in own.items()
            for side, counts in found.tiles.items()
            if side.startswith(part) or not found.built
        },
        seen_ids=tuple(sorted(seen)),
        seen_files="".join(sorted({file for found in own.values() for file in found.files})),
        held_out_ids=tuple(sorted(held_out - seen)),
        ancestors=tuple(
            dict.fromkeys(Ancestor(name=m.card.about.name, sha256=m.sha256) for m in parts.values())
        ),
        cautions=tuple(cautions),
    )

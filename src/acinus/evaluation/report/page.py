"""Filling in the pages."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2

from acinus.evaluation import titles
from acinus.evaluation.comparison import Comparison
from acinus.evaluation.intervals import interval_cautions
from acinus.evaluation.probing import PROBE_TITLES, Probes
from acinus.evaluation.report import charts
from acinus.evaluation.report.gallery import worst_errors
from acinus.evaluation.result import Evaluation
from acinus.evaluation.scales import Scale
from acinus.evaluation.scored import Scored
from acinus.wording import count

REPORT_FILE = "report.html"


def render_report(evaluation: Evaluation, scored: Scored, run: Path | None) -> str:
    return _render(
        "report.html",
        evaluation.scale,
        evaluation=evaluation,
        masks=scored.pixels is not None,
        curves=[*charts.ranking_charts(evaluation, scored), *charts.calibration_charts(scored)],
        learning=charts.learning_charts(run),
        errors=int((scored.truth != scored.called).sum()),
        mistakes=worst_errors(scored),
        settings=list(_flat(evaluation.protocol.recipe or {})),
    )


def render_comparison(comparison: Comparison) -> str:
    return _render("comparison.html", comparison.scale, comparison=comparison)


def render_probes(probes: Probes) -> str:
    by_class = ["qwk"] * probes.scale.ordered + [f"recall[{name}]" for name in probes.classes]
    values = {"probes": probes, "probe_titles": PROBE_TITLES, "by_class": by_class}
    return _render("probes.html", probes.scale, **values)


def render_pretraining(
    name: str,
    summary: str,
    cautions: Sequence[str],
    history: Sequence[Mapping[str, float | None]],
    settings: Mapping[str, Any],
) -> str:
    curves = charts.pretraining_charts(history, settings["dino"]["outputs"])
    values = {"name": name, "summary": summary, "cautions": cautions, "curves": curves}
    template = _environment().get_template("pretraining.html")
    return template.render(**values, settings=list(_flat(settings)))


def _render(template: str, scale: Scale, **values: Any) -> str:
    return (
        _environment()
        .get_template(template)
        .render(
            scale=scale,
            titles=titles,
            title=partial(titles.title, scale=scale),
            class_title=partial(titles.class_title, scale=scale),
            **values,
        )
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "count": count,
        "interval_cautions": interval_cautions,
        "SIDE": charts.SIDE,
    }
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    return environment


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value

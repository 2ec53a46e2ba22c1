"""Evaluations and comparisons, for the terminal."""

from collections.abc import Sequence

from rich.table import Column, Table

from acinus.cli.terminal import console, plain, print_topics
from acinus.evaluation.comparison import Comparison
from acinus.evaluation.intervals import interval_cautions
from acinus.evaluation.probing import PROBE_TITLES, Probes
from acinus.evaluation.result import Evaluation
from acinus.evaluation.titles import headline, title
from acinus.models.card import Figure
from acinus.wording import count


def print_evaluation(evaluation: Evaluation) -> None:
    protocol, chance = evaluation.protocol, evaluation.chance
    tested = [f"p = {chance.p_value:.4f}, shuffling {chance.shuffled}"] if chance else []
    size = f"{count(evaluation.samples, 'sample')} in {count(evaluation.groups, 'group')}"
    print_topics(
        [
            ("Scored", f"{protocol.predictions} against {protocol.data}"),
            ("Scored", f"{size}; {protocol.split}"),
            *_cautions(protocol.cautions, evaluation.groups),
            *(("Figures", str(figure)) for figure in evaluation.headline),
            *(("Against chance", line) for line in tested),
        ]
    )


def print_probes(probes: Probes) -> None:
    size = f"{count(probes.samples, 'tile')} in {count(probes.groups, 'group')}"
    means = f"the mean of {count(probes.seeds, 'seed')}, with its 95% interval"
    print_topics(
        [
            ("Scored", f"{size} of {probes.data}; {probes.split}"),
            *(("Encoders", f"{name}: {view}") for name, view in probes.encoders.items()),
            *_cautions(probes.cautions, probes.groups),
            ("Figures", f"{means}; under it, the paired difference from {probes.rows[0].encoder}"),
        ]
    )
    names = "Encoder", "Probe", *(title(metric, probes.scale) for metric in probes.shown)
    table = Table(*(Column(plain(name), overflow="fold") for name in names), box=None)
    for row in probes.rows:
        cells = (
            str(Figure(name="", **dict(row.metrics[metric]))).removeprefix(": ")
            + (f"\n{row.differences[metric].brief}" if row.differences else "")
            for metric in probes.shown
        )
        table.add_row(plain(row.encoder), PROBE_TITLES[row.probe], *cells)
    console().print("", table)


def print_comparison(comparison: Comparison) -> None:
    out, (first, *others) = console(), comparison.runs
    size = f"{count(comparison.samples, 'sample')} in {count(comparison.groups, 'group')}"
    cautions = _cautions(comparison.cautions, comparison.groups)
    print_topics([("Compared on", f"{size}; {comparison.grouping}"), *cautions])
    for run in others:
        names = ("", first.name, run.name, "Difference, with its paired 95% interval")
        table = Table(*(Column(plain(name), overflow="fold") for name in names), box=None)
        for metric in filter(run.metrics.__contains__, headline(comparison.scale)):
            values = (own.metrics[metric].value for own in (first, run))
            cells = ("not defined" if value is None else f"{value:.3f}" for value in values)
            table.add_row(
                plain(title(metric, comparison.scale)), *cells, str(run.differences[metric])
            )
        out.print()
        out.print(table)


def _cautions(own: Sequence[str], groups: int) -> list[tuple[str, str]]:
    return [("Cautions", caution) for caution in (*own, *interval_cautions(groups))]

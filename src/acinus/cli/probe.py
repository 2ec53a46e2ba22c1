"""`acinus probe`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from acinus.allocator import keep_freed_memory
from acinus.cli.options import (
    DataArgument,
    DeviceOption,
    ExhaustiveOption,
    HalfOption,
    MapOption,
    PretrainedOption,
    SeedOption,
    SkipFaultyOption,
    SplitOption,
    TileMppOption,
    pairs,
)


class SeveralEncoders(TyperCommand):
    """Once the data has been named, one --encoder takes all the names that follow it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        valued = {
            name for own in self.params if not getattr(own, "is_flag", True) for name in own.opts
        }
        words, has_data = list[str](), False
        for word in args:
            if words and words[-1] in valued:
                words[-1] += f"={word}"
            elif has_data and words[-1].startswith("--encoder=") and not word.startswith("-"):
                words.append(f"--encoder={word}")
            else:
                words.append(word)
                has_data |= not word.startswith("-")
        return super().parse_args(ctx, words)


def probe(
    data: DataArgument,
    encoders: Annotated[
        list[str],
        typer.Option(
            "--encoder",
            metavar="ENCODER",
            help="One or more, as for embed; NAME=WEIGHTS; or random:RUN for a run's untrained "
            "network. The first is what the others are compared with.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A folder for the figures. A rerun reuses its features.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="Each draws the groups to learn from anew.")] = 3,
    split: SplitOption = None,
    allow_pretrained: PretrainedOption = False,
    seed: SeedOption = 0,
    size: Annotated[int, typer.Option(help="The side of tiles that are cut from slides.")] = 256,
    tile_mpp: Annotated[float, typer.Option(help="Their µm per pixel.")] = 0.5,
    exhaustive: ExhaustiveOption = None,
    mpp: TileMppOption = None,
    class_map: MapOption = None,
    skip_faulty: SkipFaultyOption = False,
    device: DeviceOption = "auto",
    half: HalfOption = None,
) -> None:
    """Compare frozen encoders by linear and k-NN probes on labelled tiles. Needs the train extra.

    An encoder that is not on this computer is downloaded from huggingface.co.
    """
    options: dict[str, Any] = dict(locals(), class_map=pairs(class_map))
    from acinus.cli.figures import print_probes
    from acinus.cli.terminal import plain, progress_bar
    from acinus.training import probe as probing

    keep_freed_memory()
    with progress_bar() as progress:
        found = probing.probe(**options, progress=progress)
    print_probes(found)
    if out:
        typer.echo(f"The report is {plain(out / probing.PAGE_FILE)}.")

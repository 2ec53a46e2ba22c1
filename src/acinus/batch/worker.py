"""The process that grades a batch's slides and writes their outputs."""

from dataclasses import replace
from functools import cache
from typing import Any

from acinus.analysis.analyse import analyse
from acinus.batch.replies import answer_requests
from acinus.errors import ModelError
from acinus.export.outputs import write_outputs
from acinus.export.results_table import result_row
from acinus.files import printable
from acinus.models.folder import Model, load_model
from acinus.models.runner import RunnerName
from acinus.progress import Progress


@cache
def _model(name: str, runner: RunnerName, device: str, sha256: str) -> Model:
    if (model := load_model(name, runner)).sha256 != sha256:
        raise ModelError(f"{model.folder} does not hold the model that the batch began with.")
    return replace(model, device=device)


def grade_slide(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    model = _model(*request["model"])
    analysis = analyse(request["file"], model, **request["settings"], progress=progress)
    analysis = analysis.model_copy(update={"path": printable(request["path"])})
    write_outputs(analysis, request["folder"])
    return result_row(analysis)


if __name__ == "__main__":
    answer_requests(grade_slide)

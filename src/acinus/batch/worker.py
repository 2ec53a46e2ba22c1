"""The process that grades a batch's slides and writes their outputs."""

from functools import cache
from typing import Any

from acinus.analysis.analyse import analyse
from acinus.batch.replies import answer_requests
from acinus.export.outputs import write_outputs
from acinus.export.results_table import result_row
from acinus.files import printable
from acinus.models.folder import load_model
from acinus.progress import Progress

_load_model = cache(load_model)


def grade_slide(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    model = _load_model(request["model"], request["runner"])
    analysis = analyse(request["file"], model, **request["settings"], progress=progress)
    analysis = analysis.model_copy(update={"path": printable(request["path"])})
    write_outputs(analysis, request["folder"])
    return result_row(analysis)


if __name__ == "__main__":
    answer_requests(grade_slide)

"""The process that grades a batch's slides and writes their outputs."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from acinus.analysis.analyse import analyse
from acinus.analysis.result import Analysis
from acinus.batch.replies import answer_requests
from acinus.errors import ModelError, SlideError
from acinus.export.formats import write_export
from acinus.export.outputs import write_outputs
from acinus.export.results_table import result_row
from acinus.files import printable
from acinus.models.folder import Model, load_model
from acinus.models.runner import RunnerName
from acinus.progress import Progress
from acinus.result_files import ANALYSIS_FILE, EXPORT_FILES


@cache
def _model(name: str, runner: RunnerName, device: str, sha256: str) -> Model:
    if (model := load_model(name, runner)).sha256 != sha256:
        raise ModelError(f"{model.folder} does not hold the model that the batch began with.")
    return replace(model, device=device)


def grade_slide(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """An export that cannot be made costs neither the grade nor the other exports."""
    folder, unexported = Path(request["folder"]), []
    if request["graded"]:
        analysis = Analysis.load(folder / ANALYSIS_FILE)
    else:
        model = _model(*request["model"])
        analysis = analyse(request["file"], model, **request["settings"], progress=progress)
        analysis = analysis.model_copy(update={"path": printable(request["path"])})
        write_outputs(analysis, folder)
    for name in request["exports"]:
        try:
            write_export(analysis, name, folder / EXPORT_FILES[name], request["file"])
        except SlideError as error:
            unexported.append(printable(str(error)))
    return {"row": result_row(analysis), "unexported": unexported}


if __name__ == "__main__":
    answer_requests(grade_slide)

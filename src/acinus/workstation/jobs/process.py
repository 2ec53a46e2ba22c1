"""The child process that runs the model."""

import os
from pathlib import Path
from typing import Any

from acinus.analysis.analyse import analyse
from acinus.batch.replies import answer_requests
from acinus.errors import StainError
from acinus.models.folder import Model, load_model
from acinus.progress import Progress
from acinus.workstation.viewer.files import check_unchanged

_loaded: dict[str, Model] = {}


def work(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    check_unchanged(Path(request["file"]), request["digest"])
    model = load_model(request["model"])
    model = _loaded.setdefault(model.sha256, model)  # a folder's model may have been retrained
    try:
        analysis = analyse(request["file"], model, mpp=request["mpp"], progress=progress)
    except StainError as error:
        return {"not_he": str(error)}
    return {"analysis": analysis.model_copy(update={"path": request["name"]}).model_dump_json()}


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(19)  # somebody who is looking at a slide comes first
    answer_requests(work)

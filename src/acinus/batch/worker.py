"""The process that opens slides, so that a decoder's crash costs one slide and not the batch.

It reads one JSON request a line, and answers with lines of `progress` and then one of `row`,
`failure` (this slide) or `refusal` (the model, so every slide).
"""

import faulthandler
import json
import os
import signal
import sys
from functools import cache
from typing import Any, TextIO

from acinus.analysis.analyse import analyse
from acinus.errors import AcinusError, ModelError
from acinus.export.outputs import write_outputs
from acinus.export.results_table import result_row
from acinus.files import printable
from acinus.models.folder import load_model

STALL_LIMIT_S = 600
_load_model = cache(load_model)


def serve(requests: TextIO, replies: TextIO) -> None:
    def reply(**message: Any) -> None:
        faulthandler.dump_traceback_later(STALL_LIMIT_S, exit=True)
        print(json.dumps(message), file=replies, flush=True)

    def progress(*report: Any) -> None:
        reply(progress=report)

    for request in map(json.loads, requests):
        progress("Opening", 0, 1)
        try:
            model = _load_model(request["model"], request["runner"])
            analysis = analyse(request["file"], model, **request["settings"], progress=progress)
            analysis = analysis.model_copy(update={"path": printable(request["path"])})
            write_outputs(analysis, request["folder"])
            reply(row=result_row(analysis))
        except ModelError as error:
            reply(refusal=str(error))
        except AcinusError as error:
            reply(failure=str(error))
        except Exception as error:
            reply(failure=f"Grading stopped on {type(error).__name__}: {error}")
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a native library prints must not pass for a reply
    serve(sys.stdin, channel)

"""The child's side of `isolation.py`: where slides are opened, so that a crash costs only one.

It reads one JSON request a line, and answers with lines of `progress` and then one of `result`,
`failure` (this slide), `refusal` (the model, so every slide) or `full` (the disk). Bytes under a
result's key `data` follow its line as they are, and the line gives their number.
"""

import faulthandler
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from acinus.errors import AcinusError, ModelError
from acinus.files import is_disk_full
from acinus.progress import Progress

STALL_LIMIT_S = 600


def answer_requests(work: Callable[[dict[str, Any], Progress], dict[str, Any]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a native library prints must not pass for a reply

    def reply(data: bytes = b"", **message: Any) -> None:
        replies.write(json.dumps(message).encode() + b"\n" + data)
        replies.flush()

    def progress(*report: Any) -> None:
        faulthandler.dump_traceback_later(STALL_LIMIT_S, exit=True)
        reply(progress=report)

    for request in map(json.loads, sys.stdin):
        progress("Opening", 0, 1)
        try:
            result = work(request, progress)
            data = result.get("data", b"")
            reply(data, result=result | {"data": len(data)} if data else result)
        except ModelError as error:
            reply(refusal=str(error))
        except AcinusError as error:
            reply(failure=str(error))
        except Exception as error:
            if isinstance(error, OSError) and is_disk_full(error):
                reply(full=[error.errno, error.strerror, error.filename and str(error.filename)])
            else:
                reply(failure=f"The work stopped on {type(error).__name__}: {error}")
        faulthandler.cancel_dump_traceback_later()

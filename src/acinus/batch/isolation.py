"""The parent's side of `replies.py`.

It is a plain subprocess: multiprocessing would run the user's script again in the child.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, Any

from acinus.errors import AcinusError, ModelError, SlideError
from acinus.progress import Progress
from acinus.threads import environment_for


class CrashError(SlideError):
    """The process died on a slide, which may or may not have been the cause."""


class Worker:
    """Starts on the first request, and again after a crash."""

    def __init__(self, module: str, cores: int | None = None) -> None:
        """`module` calls `answer_requests` when it is run. `cores` are its share of the machine."""
        self._module, self._settings = module, environment_for(cores) if cores else {}
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None

    def started(self) -> subprocess.Popen[bytes]:
        return self._process if self._process and self._process.poll() is None else self._start()

    def ask(self, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
        process = self.started()
        assert process.stdin
        assert process.stdout
        with suppress(OSError):  # it has died, as the end of its replies will show
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        started = False
        for line in process.stdout:
            if not line.endswith(b"\n"):
                break
            [(kind, content)] = json.loads(line).items()
            if kind == "result":
                if size := content.get("data"):
                    content["data"] = process.stdout.read(size)
                    if len(content["data"]) < size:
                        break
                return content
            if kind == "full":  # no fault of the slide's, and the next would fare no better
                raise OSError(*content)
            if kind != "progress":
                raise (ModelError if kind == "refusal" else SlideError)(content)
            started = True
            try:
                progress(*content)
            except BaseException:  # called off, and its replies would pass for the next one's
                self.close()
                raise
        raise self._death(process.wait(), started)

    def interrupt(self) -> None:
        """From another thread: end the request that is under way."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()
        if self._log:
            self._log.close()
        self._process = self._log = None

    def _start(self) -> subprocess.Popen[bytes]:
        self.close()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        # -P keeps the working folder, which may be a stranger's, off the import path.
        command = [sys.executable, "-P", "-m", self._module]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | self._settings,
        )
        return self._process

    def _death(self, code: int, started: bool) -> AcinusError:
        assert self._log
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        if not started and "Traceback" in log:
            return AcinusError(
                f"The process that opens slides cannot start: {log.splitlines()[-1]}"
            )
        if "Timeout (" in log:
            return SlideError("The decoder stopped responding on this file.")
        return CrashError(f"The decoder crashed or ran out of memory on this file (code {code}).")

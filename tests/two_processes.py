"""What `test_several_processes.py` has torchrun start: whole runs, and then one that is killed."""

import json
import os
import signal
import sys
import zlib
from pathlib import Path

import acinus
from acinus.training import loop, step

RANK, KILLED_AFTER = int(os.environ["RANK"]), 3
take_step, log = step.Step.__call__, Path(f"steps-{RANK}.log").open("w", buffering=1)  # noqa: SIM115


def checksum(tensors):
    return zlib.crc32(b"".join(own.numpy().tobytes() for own in tensors))


def logged_step(self, batches, clock):
    if name == "killed" and clock.step == KILLED_AFTER and RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    batch = next(batches)
    loss = take_step(self, iter([batch]), clock)
    print(name, checksum(batch), checksum(self._task.network.state_dict().values()), file=log)
    return loss


step.Step.__call__, loop.CHECKPOINT_EVERY_S = logged_step, 0
for name, (call, data, options) in json.loads(sys.argv[1]).items():
    getattr(acinus, call)(data, name, device="cpu", **options)

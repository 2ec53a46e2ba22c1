"""The workstation's tiles, batches, uploads and demo: `python benchmarks/viewer.py`."""

import http.client
import json
import os
import random
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from mosaics import data_folder, make_mosaics
from served import Client, databases, running, workstation
from timing import command, finish, row, table

import acinus
from acinus.slides.discover import SlideFiles
from acinus.threads import CORES
from acinus.workstation.viewer.files import digest_of
from acinus.workstation.viewer.pixels import TILE_PX
from acinus.workstation.viewer.process import Opened

READERS, SECONDS = 8, 8
Tile = tuple[int, int, int, int]


def tissue_tiles(files: list[Path]) -> list[Tile]:
    """Slide, level, column and row, for five levels. Tiles with tissue cost most."""
    tiles = set()
    for number, file in enumerate(files, 1):
        with acinus.open_slide(file) as slide:
            corners = acinus.tile_slide(slide, 256, slide.mpp, min_tissue=0.9).corners
        for level in range(5):
            tiles |= {(number, level, *place) for place in (corners // (TILE_PX << level)).tolist()}
    return sorted(tiles)


def read_tiles(client: Client, tiles: list[Tile], readers: int) -> list[float]:
    """Each reader asks for the next tile the moment that it has the last."""

    def read(seed: int) -> list[float]:
        own, rng, times = client.another(), random.Random(seed), []
        end = time.perf_counter() + SECONDS
        while (start := time.perf_counter()) < end:
            own.send("GET", "/api/slides/{}/tiles/{}/{}/{}".format(*rng.choice(tiles)))
            times.append(time.perf_counter() - start)
        return times

    with ThreadPoolExecutor(readers) as pool:
        return [time for times in pool.map(read, range(readers)) for time in times]


def floor_s(files: list[Path], tiles: list[Tile]) -> float:
    """Decoding and encoding one tile, with no server."""
    opened = [Opened(file, digest_of(SlideFiles(file, (file,)))) for file in files]
    sample, start = random.Random(0).choices(tiles, k=500), time.process_time()
    for number, *place in sample:
        opened[number - 1].tile(*place)
    return (time.process_time() - start) / len(sample)


def viewing(scratch: Path) -> None:
    shown, batch = scratch / "inbox/shown", scratch / "inbox/batch"
    make_mosaics(shown / "a", "--count 2 --seed 71")
    make_mosaics(shown / "b", "--count 2 --seed 72 --mpp 0.25")
    shutil.copy(data_folder() / "formats/cmu-1-small-region.svs", shown / "b/z.svs")
    files = sorted(file for file in shown.rglob("*") if file.suffix in (".tiff", ".svs"))
    count, tiles = len(make_mosaics(batch, "--count 20 --seed 73")), tissue_tiles(files)
    floor = floor_s(files, tiles)
    print(f"A tile's decoding and encoding alone take {1000 * floor:.1f} ms of one core.")
    table("Database", "Readers", "Median", "p95", "Tiles a second", "Over the floor")
    batches = []
    for name, database in databases():
        with workstation(scratch / name, scratch / "inbox", database) as (_, client, _):
            client.post("/api/imports", folder=str(shown))
            client.wait_for_analyses()

            def report(
                readers: int, note: str = "", name: str = name, client: Client = client
            ) -> None:
                times = read_tiles(client, tiles, readers)
                median, p95 = 1000 * np.percentile(times, [50, 95])
                rate = len(times) / SECONDS
                ratio = min(CORES, readers) / floor / rate
                figures = f"{median:.0f} ms", f"{p95:.0f} ms", f"{rate:.0f}", f"{ratio:.1f}"
                row(name, f"{readers}{note}", *figures)

            report(1)
            report(READERS)
            start = time.perf_counter()
            imported = client.post("/api/imports", folder=str(batch))["slides"]
            client.wait_for_analyses()
            batches.append(f"{time.perf_counter() - start:.1f} s on {name}")
            for slide in imported:
                client.post(f"/api/slides/{slide['slide_id']}/analysis")
            for readers in (1, READERS):
                report(readers, ", during a batch")
            assert client.get("/api/queue")["busy"]
    start = time.perf_counter()
    finish(command("grade", batch, "--out", scratch / "graded"))
    print(f"\n{count} slides, import to last result: {', '.join(batches)}.")
    print(f"`acinus grade`: {time.perf_counter() - start:.1f} s.")


def uploading(scratch: Path) -> None:
    with (file := scratch / "large").open("wb") as written:
        for _ in range(2048):
            written.write(os.urandom(2**20))
        os.fsync(written.fileno())
    start = time.perf_counter()
    with file.open("rb") as source, (scratch / "copy").open("wb") as target:
        shutil.copyfileobj(source, target, 2**22)
        os.fsync(target.fileno())
    copying = time.perf_counter() - start
    with workstation(scratch / "uploads", scratch) as (_, client, pid), file.open("rb") as source:
        while not client.get("/api/queue")["workers"]:
            time.sleep(1)
        before, start = psutil.Process(pid).memory_info().rss, time.perf_counter()
        sent = client.send("POST", "/api/uploads", source, **{"content-length": str(2**31)})
        client.post("/api/slides", name="large.svs", **json.loads(sent))
        taken, after = time.perf_counter() - start, psutil.Process(pid).memory_info().rss
    print(f"Uploading 2 GB: {taken:.1f} s, against {copying:.1f} s for a copy to disk.")
    print(f"The server's memory went from {before >> 20} to {after >> 20} MB.")


def demo(scratch: Path) -> None:
    start = time.perf_counter()
    with running("demo", "--out", scratch / "demo", printing=r"http://(\S+/enter\S+)") as (_, link):
        address, path = link.split("/", 1)
        (connection := http.client.HTTPConnection(address)).request("GET", f"/{path}")
        cookie = connection.getresponse().headers["set-cookie"].partition(";")[0]
        client = Client(connection.port, {"cookie": cookie})
        client.send("GET", "/")
        client.wait_for_analyses()
        ready = time.perf_counter() - start
    print(f"The demo shows its worklist, with every suggestion, after {ready:.1f} s.")


if __name__ == "__main__":
    for part in (viewing, uploading, demo):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))

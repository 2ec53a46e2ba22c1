"""`acinus grade` as a user runs it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from made_slides import read_csv, write_dicom_series, write_mrxs, write_tiff
from PIL import Image

import acinus as api
from acinus.batch.jobs import plan_jobs
from acinus.errors import UsageError
from acinus.models.folder import SHIPPED

COLUMNS = """path message status gleason_score grade_group cancer_probability needs_review pieces
tissue_mm tumour_mm max_piece_tumour_mm highest_piece_group grader_group percent_pattern4
percent_pattern5 cribriform"""


def copies(slide, folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(slide, folder / name)


def test_a_batch_writes_its_table_and_each_slides_files(acinus, tmp_path, cancer_slide):
    Image.new("RGB", (900, 900), "white").save(tmp_path / "blank.png")
    done = acinus(
        "grade", cancer_slide, "blank.png", "--mpp", 1, "--out", "r", "--model", "phantom"
    )
    assert done.returncode == 0
    assert "3+4" in done.stdout
    cancer, blank = read_csv(tmp_path / "r/results.csv")
    assert set(COLUMNS.split()) < set(cancer)
    expected = {"path": str(cancer_slide), "status": "graded", "gleason_score": "3+4"}
    expected |= {"grade_group": "2", "highest_piece_group": "2", "pieces": "1"}
    expected |= {"grader_group": "2", "cribriform_foci": "0", "needs_review": "true"}
    assert expected.items() <= cancer.items()
    assert float(cancer["max_piece_tumour_mm"]) == pytest.approx(1.2, rel=0.1)
    assert float(cancer["percent_pattern4"]) == pytest.approx(33, abs=8)
    assert [blank[name] for name in ("status", "gleason_score", "grade_group")] == [
        "no_tissue",
        "",
        "",
    ]
    for row in (cancer, blank):
        names = {path.name for path in (tmp_path / "r" / row["folder"]).glob("[!.]*")}
        assert names == {"analysis.json", "overlay.jpg", "regions.geojson"}


def test_python_and_the_batch_give_the_same_analysis(tmp_path, cancer_slide):
    direct = api.analyse(cancer_slide, "phantom").model_copy(update={"picture": None})
    assert list(api.grade(cancer_slide, tmp_path, "phantom")) == [direct]


def test_failures_are_named_and_never_stop_the_rest(acinus, tmp_path, cancer_slide):
    copies(cancer_slide, tmp_path, "in/crash.tiff", "in/good.tiff", "in/hang.tiff", "in/z.tiff")
    (tmp_path / "in/cut.tiff").write_bytes(cancer_slide.read_bytes()[:99_999])
    (tmp_path / "in/empty.svs").touch()
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(
        "import faulthandler, sys, time\n"
        "def fault(event, arguments):\n"
        "    main = sys.modules['__main__']\n"
        "    if event == 'open' and hasattr(main, 'answer_requests'):\n"
        "        if str(arguments[0]).endswith('crash.tiff'): faulthandler._sigsegv()\n"
        "        if str(arguments[0]).endswith('hang.tiff'):\n"
        "            faulthandler.dump_traceback_later(0.1, exit=True); time.sleep(60)\n"
        "sys.addaudithook(fault)\n"
    )
    env = {"PYTHONPATH": str(tmp_path / "hook")}
    done = acinus("grade", "in", "gone.svs", "--out", "r", "--model", "phantom", env=env)
    assert done.returncode == 1
    rows = read_csv(tmp_path / "r/results.csv")
    causes = ["crashed", "cut short", "empty", None, "stopped responding", None, "does not exist"]
    for row, cause in zip(rows, causes, strict=True):
        assert row["status"] == ("failed" if cause else "graded")
        assert cause is None or cause in row["message"]


def test_a_full_disk_stops_the_batch_and_blames_no_slide(acinus, tmp_path, benign_slide):
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(
        "import errno, sys\n"
        "def full(event, arguments):\n"
        "    if event == 'open' and '.overlay.jpg' in str(arguments[0]):\n"
        "        raise OSError(errno.ENOSPC, 'No space left on device')\n"
        "sys.addaudithook(full)\n"
    )
    line = "grade", benign_slide, "--out", "r", "--model", "phantom-tiles"
    done = acinus(*line, env={"PYTHONPATH": str(tmp_path / "hook")})
    assert (done.returncode, "No space left" in done.stderr) == (1, True)
    assert not any(tmp_path.glob("r/**/*.json")) and not (tmp_path / "r/results.csv").exists()


def test_namesakes_get_distinct_results_and_masks_get_none(acinus, tmp_path, benign_slide):
    names = ["a.svs", "a.tiff", "a.1.svs", "a.2.svs", "x/a.svs", "biopsía 前列腺/a b.TIFF"]
    escape = "\x1b" * (os.name != "nt")  # Windows refuses such names
    names += ["no extension", f"[bold]{escape}[2J.tif"]
    copies(benign_slide, tmp_path / "in", *names, "a_mask.tiff", "._a.svs")
    (tmp_path / "in/notes.docx").write_text("not a slide")
    for _ in range(2):  # the second run finds the first one's overlays among the slides
        done = acinus("grade", "in", "--out", "in/r", "--model", "phantom")
        rows = read_csv(tmp_path / "in/r/results.csv")
        assert {row["path"] for row in rows} == {str(Path("in", name)) for name in names}
    assert len({row["folder"] for row in rows}) == len(names)
    assert {row["gleason_score"] for row in rows} == {"benign"}
    assert "1 passed over" in done.stdout
    assert f"[bold]{repr(escape)[1:-1]}[2J" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_in_another_encoding_is_graded(tmp_path, benign_slide):
    copies(benign_slide, tmp_path, os.fsdecode(b"biops\xeda.tiff"))
    [analysis] = api.grade(tmp_path, tmp_path / "r", "phantom")
    assert analysis.gleason_score == "benign"


def test_slides_of_several_files_are_one_slide_each(tmp_path, cancer_pixels):
    pixels = np.ascontiguousarray(cancer_pixels[:2048, :4608])
    write_mrxs(tmp_path / "in/a.mrxs", pixels)
    series = write_dicom_series(tmp_path / "in/series", pixels)
    batch = api.grade(tmp_path / "in", tmp_path / "r", "phantom")
    assert [row["path"] for row in batch.rows] == [str(tmp_path / "in/a.mrxs"), str(series)]
    assert [analysis.gleason_score for analysis in batch] == ["3+4", "3+4"]
    assert len(plan_jobs(series.iterdir(), None, None).jobs) == 1
    write_dicom_series(series, pixels[:512, :512], prefix="other")
    assert len(plan_jobs([series], None, None).jobs) == 2


def test_a_table_gives_each_slide_its_scale_and_stain(tmp_path, cancer_pixels):
    Image.fromarray(cancer_pixels).save(tmp_path / "a.jpg", quality=95)
    copies(tmp_path / "a.jpg", tmp_path, "b.jpg", "c.jpg", "d.jpg", "e.jpg")
    table = "Path;MPP;Stain\na.jpg;1,0;H&E\nb.jpg;;\nc.jpg;1;p63\nd.jpg;4,5;\ne.jpg;352,8;\n"
    (tmp_path / "slides.csv").write_text(table)
    a, b, c, d, e = api.grade(tmp_path / "slides.csv", tmp_path / "r", "phantom").rows
    assert (a["path"], a["gleason_score"]) == ("a.jpg", "3+4")
    assert "--mpp" in b["message"]
    assert "p63" in c["message"]
    assert "4.5 µm/px" in d["message"]
    assert "2 µm/px" in d["message"]
    assert (e["status"], "352.8" in e["message"]) == ("failed", True)


def test_a_coarse_scan_and_an_overridden_scale_are_recorded(tmp_path, cancer_pixels):
    coarse = np.asarray(Image.fromarray(cancer_pixels).reduce(3))
    found = api.analyse(write_tiff(tmp_path / "a.tiff", coarse, mpp=0.5), "phantom", mpp=3)
    assert (found.slide.upsampling, found.slide.file_mpp) == (1.5, 0.5)
    assert {"upsampled", "scale_overridden"} <= {reason.code for reason in found.reasons}


def test_work_is_reused_only_while_inputs_and_outputs_match(tmp_path, cancer_slide, benign_slide):
    slide, model = tmp_path / "a.tiff", shutil.copytree(SHIPPED / "phantom", tmp_path / "model")

    def reused(**options):
        return api.grade(slide, tmp_path / "r", model, **options).reused

    shutil.copy(cancer_slide, slide)
    assert (reused(), reused(), reused(mpp=1.1), reused()) == (0, 1, 0, 0)
    [overlay] = tmp_path.glob("r/*/overlay.jpg")
    overlay.write_bytes(overlay.read_bytes()[:100])
    assert (reused(), reused()) == (0, 1)
    card = json.loads((model / "model.json").read_text())
    card["patterns"]["minimum_focus"]["area_mm2"] = 0.09
    (model / "model.json").write_text(json.dumps(card))
    assert reused() == 0
    dates = slide.stat()
    slide.write_bytes(benign_slide.read_bytes()[: dates.st_size].ljust(dates.st_size, b"\0"))
    os.utime(slide, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert reused() == 0
    slide.write_bytes(b"")
    assert reused() == 0
    assert not overlay.exists(), "a failed slide must not keep an earlier overlay"


@pytest.mark.skipif(os.name != "posix", reason="kills a process group")
def test_a_killed_batch_resumes(tmp_path, cancer_slide):
    copies(cancer_slide, tmp_path / "in", *(f"{n}.tiff" for n in range(8)))
    command = [sys.executable, "-m", "acinus", "grade", "in", "--out", "r", "--model", "phantom"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as process:
        while process.poll() is None and not list(tmp_path.glob("r/1*/.receipt.json")):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "r/results.csv").exists()
    batch = api.grade(tmp_path / "in", tmp_path / "r", "phantom")
    assert 2 <= batch.reused < 8
    assert [analysis.gleason_score for analysis in batch] == ["3+4"] * 8


def test_a_users_own_results_file_is_never_overwritten(tmp_path, cancer_slide):
    (tmp_path / "results.csv").write_text("path,my own grade\n")
    with pytest.raises(UsageError, match="not an earlier result"):
        api.grade(cancer_slide, tmp_path, "phantom")
    assert (tmp_path / "results.csv").read_text() == "path,my own grade\n"
    api.grade(cancer_slide, tmp_path / "r", "phantom")
    with pytest.raises(UsageError, match="is an input"):
        api.grade(tmp_path / "r/results.csv", tmp_path / "r", "phantom")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.svs"], "--out"),
        (["a.svs", "--out", "r", "--model", "best"], "neither a shipped model"),
        (["a.svs", "--out", "r", "--mpp", "20"], "between 0.05 and 10"),
        ([".", "--out", "r"], "No slides"),
        (["list.csv", "--out", "r"], "list.csv cannot be read"),
    ],
)
def test_wrong_usage_exits_with_2_and_one_sentence(acinus, arguments, message):
    done = acinus("grade", *arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_the_demo_grades_its_phantoms_as_they_were_drawn(acinus, tmp_path):
    done = acinus("demo", "--no-serve")
    rows = read_csv(tmp_path / "acinus-demo/phantom-results/results.csv")
    assert [row["gleason_score"] for row in rows] == ["benign", "3+3", "3+4", "4+5"]
    assert "synthetic" in done.stdout
    overlays = [line[9:] for line in done.stdout.splitlines() if line.startswith("Overlay: ")]
    assert [(tmp_path / path).is_file() for path in overlays] == [True] * 4


def test_help_loads_no_numerical_library():
    code = "import sys, acinus.cli.app; assert not {'numpy', 'torch', 'cv2'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

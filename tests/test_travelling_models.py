"""Models from other people: a hub of the test's own, and folders that are not what they seem."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from acinus import load_model
from acinus.errors import ModelError
from acinus.models.folder import SHIPPED
from acinus.models.onnx_runner import onnx_runner

FIRST, SECOND = "a" * 40, "b" * 40


class Hub(BaseHTTPRequestHandler):
    """Answers as the hub does for `/OWNER/NAME/resolve/REVISION/FILE`."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        repository, _, rest = self.path.partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = self.server.main if revision == "main" else revision
        data = (
            self.server.commits.get(commit, {}).get(name)
            if repository == "/your-lab/prostate"
            else None
        )
        self.send_response(404 if data is None else 200)
        if data is None:
            missing = "Entry" if commit in self.server.commits else "Revision"
            missing = missing if repository == "/your-lab/prostate" else "Repo"
            self.send_header("x-error-code", f"{missing}NotFound")
        self.send_header("x-repo-commit", commit)
        self.send_header("etag", hashlib.sha256(data or b"").hexdigest())
        self.send_header("content-length", len(data or b""))
        self.end_headers()
        return data or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import constants

    files = {file.name: file.read_bytes() for file in (SHIPPED / "phantom-tiles").iterdir()}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits = {FIRST: files | {"setup.py": b"", "pytorch_model.bin": b""}}
        server.main, server.asked = FIRST, []
        address, cache = f"http://127.0.0.1:{server.server_port}", str(tmp_path / "cache")
        for name, value in {"HF_ENDPOINT": address, "HF_HUB_CACHE": cache, "NO_PROXY": "*"}.items():
            monkeypatch.setenv(name, value)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", cache)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def recarded(hub, **fields):
    files = hub.commits[FIRST]
    card = json.dumps(json.loads(files["model.json"]) | fields).encode()
    hub.commits[SECOND], hub.main = files | {"model.json": card}, SECOND


def test_a_hub_model_grades_and_changes_only_when_fetched(acinus, hub, cancer_slide):
    done = acinus("grade", cancer_slide, "--out", "out", "--model", "your-lab/prostate")
    assert (done.returncode, "3+4" in done.stdout) == (0, True), done.stderr
    files = {path.split("/")[-1] for path in hub.asked if "/resolve/" in path}
    assert files == {"model.json", "patterns.onnx"}
    recarded(hub, about={"name": "newer"})
    hub.asked.clear()
    assert load_model("your-lab/prostate").sha256 == load_model("phantom-tiles").sha256
    assert hub.asked == []
    assert acinus("model", "fetch", "your-lab/prostate").returncode == 0
    assert load_model("hf:your-lab/prostate").card.about.name == "newer"
    assert load_model(f"your-lab/prostate@{FIRST}").card.about.name != "newer"


def test_a_mistyped_folder_is_not_sent_to_the_hub(hub):
    for name in (
        Path("your-lab/prostate"),
        "./your-lab/prostate",
        "ours",
        "your-lab/prostate/fold-1",
    ):
        with pytest.raises(ModelError, match="nor a folder"):
            load_model(name)
    Path("your-lab").mkdir()
    with pytest.raises(ModelError, match="nor a folder"):
        load_model("your-lab/prostate")
    shutil.copytree(SHIPPED / "phantom", "your-lab/prostate")
    assert load_model("your-lab/prostate").card.grader
    assert hub.asked == []


def test_a_missing_damaged_or_newer_hub_model_is_named(hub):
    def refusal(name):
        with pytest.raises(ModelError) as error:
            load_model(name)
        return str(error.value)

    assert "no such repository" in refusal("your-lab/other")
    assert "no such revision" in refusal("your-lab/prostate@v9")
    recarded(hub, format_version=99)
    assert "upgrade Acinus" in refusal("your-lab/prostate")
    assert not any(path.endswith(".onnx") for path in hub.asked)
    hub.commits["c" * 40] = hub.commits[FIRST] | {"patterns.onnx": b"cut short"}
    assert "damaged" in refusal(f"your-lab/prostate@{'c' * 40}")
    del hub.commits[FIRST]["patterns.onnx"]
    assert "has no patterns.onnx" in refusal(f"your-lab/prostate@{FIRST}")


@pytest.mark.parametrize("place", ["initializer", "constant", "branch"])
@pytest.mark.parametrize("file", ["private.txt", "../{folder}/private.txt", "{path}/private.txt"])
def test_a_network_cannot_read_the_users_files(train_extra, tmp_path, monkeypatch, place, file):
    from onnx import TensorProto, helper

    monkeypatch.chdir(tmp_path)
    Path("private.txt").write_text("a patient's name")
    tensor = TensorProto(name="w", data_type=TensorProto.UINT8, dims=[16], data_location="EXTERNAL")
    tensor.external_data.add(key="location", value=file.format(folder=tmp_path.name, path=tmp_path))

    def graph(nodes, output, *tensors):
        outputs = [helper.make_tensor_value_info(output, TensorProto.UINT8, [16])]
        return helper.make_graph(nodes, output, [], outputs, tensors)

    plain = graph([helper.make_node("Identity", ["w"], ["x"])], "x", tensor)
    true = helper.make_tensor("true", TensorProto.BOOL, [], [True])
    choice = helper.make_node("If", ["true"], ["y"], then_branch=plain, else_branch=plain)
    graphs = {
        "initializer": plain,
        "constant": graph([helper.make_node("Constant", [], ["x"], value=tensor)], "x"),
        "branch": graph([choice], "y", true),
    }
    versions = {"opset_imports": [helper.make_opsetid("", 18)], "ir_version": 9}
    with pytest.raises(ModelError, match=r"(?i)cannot be loaded.*(external|private\.txt)"):
        onnx_runner(helper.make_model(graphs[place], **versions).SerializeToString())

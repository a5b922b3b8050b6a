"""Downloads, from a server of our own on loopback."""

import hashlib
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import pytest
from packaging.requirements import Requirement

from tests.support.projects import settings
from weakant import WeakantError
from weakant.backbones import catalog, hub, weights
from weakant.features import scene

BODY = b"weights " * 1000
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("WEAKANT_CACHE", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(404 if "missing" in self.path else 200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(BODY[:100] if "cut" in self.path else BODY)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "check", [{"sha256": SHA256[:8]}, {"git_blob": hashlib.sha1(b"blob 8000\0" + BODY).hexdigest()}]
)
def test_a_file_is_fetched_once_and_again_only_if_it_is_half_there(server, check):
    file = weights.at_url(f"{server.url}/w.pth", "net", **check)
    assert weights.fetch(file).read_bytes() == weights.fetch(file).read_bytes() == BODY
    assert len(server.asked) == 1
    file.path.write_bytes(BODY[:4000])
    assert weights.fetch(file).read_bytes() == BODY


@pytest.mark.parametrize(
    ("name", "sha256"), [("missing.pth", SHA256), ("cut.pth", ""), ("other.pth", "0000"), ("no-zip.pt", "")]
)
def test_a_failed_download_keeps_nothing_and_says_what_to_do(server, monkeypatch, name, sha256):
    file = weights.at_url(f"{server.url}/{name}", "net", sha256=sha256)
    entry = catalog.Adapter("resnet101", "default", lambda *_: {"weights": file})
    monkeypatch.setitem(catalog.CATALOG["crops"], "resnet101", entry)
    with pytest.raises(WeakantError) as raised:
        catalog.choose("crops", settings({"crops.model": "resnet101"}).crops, Path())
    for part in file.address, str(file.path.parent), "--models portable":
        assert part in str(raised.value)
    assert [path.name for path in file.path.parent.glob("*.pt*")] == []


def test_the_pinned_hashes_are_those_in_the_published_names():
    from torchvision.models import ResNet101_Weights

    files = catalog.CATALOG["crops"]["resnet101"].files("IMAGENET1K_V1", "")
    assert files["weights"].address == ResNet101_Weights.IMAGENET1K_V1.url
    mmpose = catalog.CATALOG["pose"]["mmpose"]
    assert (
        f"-{mmpose.files('res50', '')['weights'].sha256[:8]}_" in mmpose.files("res50", "")["weights"].address
    )
    # This one was published again under its old name.
    assert not mmpose.files("rtmpose-m", "")["weights"].sha256.startswith("d8dd5ca4")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """A Hugging Face cache that holds one commit of maker/model, and no connection."""
    monkeypatch.setenv("WEAKANT_CACHE", str(tmp_path / "ours"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    snapshot = tmp_path / "models--maker--model/snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text('{"num_frames": 8}')
    (snapshot / "preprocessor_config.json").write_text("{}")
    (snapshot / "pytorch_model.bin").write_bytes(BODY)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs/main").write_text(snapshot.name)
    return snapshot


def test_a_model_in_the_hugging_face_cache_is_used_offline(hub_cache, capsys):
    files = hub.encoder_files("maker/model")
    assert [path.read_bytes() for path in files.values()] == [b'{"num_frames": 8}', b"{}", BODY]
    assert "fetching" not in capsys.readouterr().err


def test_a_pinned_model_is_fetched_at_its_commit_and_not_from_a_cache_that_differs(hub_cache, monkeypatch):
    def download(repository, name, *, revision, local_dir, **_):
        path = Path(local_dir, name)
        path.write_bytes(BODY if revision == "b" * 40 else b"a later commit")
        return path

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setitem(hub.PINNED, "maker/model", ("b" * 40, {"config.json": SHA256}))
    assert weights.fetch(hub.hub_file("maker/model", "config.json")).read_bytes() == BODY


def test_every_default_model_on_the_hub_is_pinned():
    adapters = [
        adapter for table in (*catalog.CATALOG.values(), scene.ADAPTERS) for adapter in table.values()
    ]
    assert {adapter.default for adapter in adapters if "/" in adapter.default} == set(hub.PINNED)


@pytest.mark.parametrize(("name", "unfit"), [("ray", "2.60.9"), ("transformers", "5.0.9"), ("dvc", "3.67.1")])
def test_versions_with_a_known_fault_cannot_be_installed(name, unfit):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    required = map(Requirement, project["dependencies"] + project["optional-dependencies"]["cluster"])
    assert unfit not in next(each for each in required if each.name == name).specifier

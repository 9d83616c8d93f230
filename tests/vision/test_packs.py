import hashlib
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from helpers import MINI_PACK, REFRESHER, identify_person_id
from onnx import helper, numpy_helper
from servers import free_port

from refresher import Entry, Gallery, RefresherError
from refresher.errors import Uncalibrated
from refresher.vision import model_packs


@pytest.fixture
def hub(default_pack):
    """A stand-in for the hub, serving the default pack."""
    files = {
        file.name: (default_pack / file.name).read_bytes()
        for file in (model_packs.YUNET, model_packs.SFACE)
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files[self.path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", files
        server.shutdown()


def demo_from(endpoint, cache):
    settings = {
        "HF_ENDPOINT": endpoint,
        "HF_HOME": str(cache),
        "HF_HUB_ETAG_TIMEOUT": "1500000000",  # Unless it is capped, this overflows in the client.
        "REFRESHER_CACHE": str(cache),
        "REFRESHER_PACK": "",
    }
    # The caller's hub settings, such as timeouts or offline mode, must not reach the mock hub.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    return subprocess.run(
        [*REFRESHER, "demo"], env=inherited | settings, capture_output=True, text=True
    )


def test_the_default_pack_is_downloaded_once(hub, tmp_path):
    assert demo_from(hub[0], tmp_path).returncode == 0
    assert demo_from(f"http://127.0.0.1:{free_port()}", tmp_path).returncode == 0


def test_a_wrong_download_is_discarded(hub, tmp_path):
    hub[1][model_packs.YUNET.name] = b"something else"
    result = demo_from(hub[0], tmp_path)
    assert result.returncode == 1 and "SHA-256" in result.stderr
    assert not list(tmp_path.rglob("*.onnx"))


def test_an_unreachable_hub_says_which_files_go_where(tmp_path):
    result = demo_from(f"http://127.0.0.1:{free_port()}", tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    for expected in (
        model_packs.YUNET.name,
        model_packs.SFACE.name,
        str(tmp_path / "packs" / "opencv"),
    ):
        assert expected in result.stderr


def test_bad_folders_are_named(default_pack, tmp_path):
    with pytest.raises(RefresherError, match="neither a folder nor"):
        model_packs.locate("bufalo", tmp_path)
    with pytest.raises(RefresherError, match="exactly one detector"):
        model_packs.locate(str(tmp_path), tmp_path)
    shutil.copy(default_pack / model_packs.YUNET.name, tmp_path)
    (tmp_path / model_packs.SFACE.name).write_bytes(b"cut short")
    with pytest.raises(RefresherError, match="damaged"):
        model_packs.locate(str(tmp_path), tmp_path)


def extend(source, target, operator, operand, shape):
    """Save a model with one more operation on each of its outputs."""
    model = onnx.load(source)
    for output in model.graph.output:
        old, last = output.name, output.type.tensor_type.shape.dim[-1].dim_value
        model.graph.initializer.append(numpy_helper.from_array(operand(last), f"{old}_operand"))
        model.graph.node.append(helper.make_node(operator, [old, f"{old}_operand"], [f"{old}_new"]))
        output.CopyFrom(
            helper.make_tensor_value_info(f"{old}_new", onnx.TensorProto.FLOAT, shape(last))
        )
    onnx.save(model, target)


@pytest.mark.shared
def test_a_pack_shaped_like_buffalo_l(faces, tmp_path):
    """512 values, a detector with no batch axis, 3D landmarks, and a 106-point model to ignore."""
    folder = tmp_path / "buffalo"
    folder.mkdir()
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(512, 128)))[0].T.astype("f")
    in_3d = np.zeros((136, 3309), "f")
    in_3d[np.arange(136), 3309 - 68 * 3 + np.arange(136) // 2 * 3 + np.arange(136) % 2] = 1
    extend(
        MINI_PACK / "det_2.5g.onnx",
        folder / "det_10g.onnx",
        "Reshape",
        lambda n: np.array([-1, n]),
        lambda n: [None, n],
    )
    for source, name, matrix in (
        ("mobilefacenet", "w600k_r50", rotation),
        ("2d68det", "1k3d68", in_3d),
        ("2d68det", "2d106det", np.zeros((136, 212), "f")),
    ):
        size = matrix.shape[1]
        extend(
            MINI_PACK / f"{source}.onnx",
            folder / f"{name}.onnx",
            "MatMul",
            lambda _, m=matrix: m,
            lambda _, n=size: [None, n],
        )

    Gallery(pack=folder).enroll(Entry(name, faces[name]) for name in "abc")
    with pytest.raises(Uncalibrated, match="set identify_threshold"):
        Gallery(pack=folder).identify(faces["a2"])
    gallery = Gallery(
        pack=folder,
        identify_threshold=0.5,
        verify_threshold=0.4,
        edge_pack=os.environ["REFRESHER_PACK"],
    )
    assert gallery.run(30, "edge").aged == 3
    assert (identify_person_id(gallery, faces["a2"]), identify_person_id(gallery, faces["e"])) == (
        "a",
        None,
    )
    assert gallery.models().recogniser.size == 512


@pytest.mark.shared
def test_another_pack_with_the_same_vector_length_is_refused(gallery, faces):
    other = Gallery(pack=MINI_PACK)
    for use in (
        lambda: identify_person_id(other, faces["a"]),
        lambda: other.enroll([Entry("e", faces["e"])]),
        lambda: other.run(10),
    ):
        with pytest.raises(RefresherError, match="different recogniser"):
            use()


@pytest.mark.shared
def test_the_gallery_remembers_its_pack(faces, monkeypatch):
    Gallery(pack=MINI_PACK).enroll([Entry("a", faces["a"])])
    monkeypatch.delenv("REFRESHER_PACK")
    assert identify_person_id(Gallery(), faces["a2"]) == "a"


@pytest.mark.shared
def test_repack_keeps_serving_and_needs_no_files(gallery, faces, tmp_path):
    shutil.copy(faces["e"], tmp_path / "gone.jpg")
    gallery.run(10)
    door, answers = Gallery(), []

    def meanwhile(done, total):
        answers.append(identify_person_id(door, faces["a2"]))
        if len(answers) == 1:
            door.enroll([Entry("e", tmp_path / "gone.jpg")])
            (tmp_path / "gone.jpg").unlink()

    assert gallery.repack(str(MINI_PACK), meanwhile) == 9
    assert answers == ["a", "a"]
    assert [identify_person_id(door, faces[f"{name}2"]) for name in "abcde"] == list("abcde")
    status = door.status()
    assert (status.pack, status.templates["aged"]) == (str(MINI_PACK.resolve()), 4)

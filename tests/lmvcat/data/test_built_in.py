"""The built-in data sets, against a server on loopback."""

import hashlib
import io
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from scipy.io import savemat

import lmvcat
from lmvcat.data import built_in
from lmvcat.data.built_in import NAMES, is_named
from tests.lmvcat.data.data_files import assert_same, cell, refusal, write_folder
from tests.support import learnable_data, reference_file

DATA = learnable_data(rows=20)
_buffer = io.BytesIO()
savemat(_buffer, {"X": cell(*DATA.views), "label": DATA.labels})
CONTENT = _buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body, length = self.server.reply
        if self.server.files:
            body = self.server.files.get(self.path, b"")
            status, length = 200 if body else 404, len(body)
        self.send_response(status)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.reply = [], (200, CONTENT, len(CONTENT))
    server.files = {}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    blob = hashlib.sha1(b"blob %d\0" % len(CONTENT) + CONTENT).hexdigest()
    monkeypatch.setitem(built_in.ENTRIES, "corel5k", built_in.Entry(len(CONTENT), blob))
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "cache")
    monkeypatch.setenv("LMVCAT_MIRROR", f"http://127.0.0.1:{server.server_port}/data/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LMVCAT_DATA", raising=False)
    yield server
    server.shutdown()
    server.server_close()


def kept(tmp_path):
    return [path for path in (tmp_path / "cache").glob("*/*") if path.suffix != ".lock"]


def test_the_names():
    assert set(NAMES) == {"digit_scenes", *built_in.ENTRIES}
    assert is_named("Corel5K")
    assert not is_named("./corel5k")


def test_blob_id_is_that_of_git(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert built_in.blob_id(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_a_download_shows_progress_and_happens_once(server, capsys):
    assert_same(lmvcat.load_dataset("Corel5k"), DATA)
    assert "Downloading corel5k_six_view.mat" in capsys.readouterr().err
    assert_same(lmvcat.load_dataset("corel5k"), DATA)
    assert server.requests == ["/data/corel5k/corel5k_six_view.mat"]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((200, CONTENT[:500], len(CONTENT)), "failed after"),
        ((200, CONTENT[:500], None), "checksum"),
        ((200, CONTENT[:-1] + b"!", len(CONTENT)), "checksum"),
        ((404, b"", None), "HTTP status 404"),
    ],
    ids=["cut", "cut unannounced", "corrupt", "gone"],
)
def test_a_bad_download_is_not_kept_and_the_next_one_works(server, tmp_path, reply, said):
    good, server.reply = server.reply, reply
    assert said in refusal("corel5k")
    assert kept(tmp_path) == []
    server.reply = good
    assert_same(lmvcat.load_dataset("corel5k"), DATA)


def test_a_damaged_cache_is_fetched_again(server, tmp_path):
    lmvcat.load_dataset("corel5k")
    kept(tmp_path)[0].write_bytes(CONTENT[:300])
    assert_same(lmvcat.load_dataset("corel5k"), DATA)
    assert len(server.requests) == 2


def test_copies_are_tried_in_turn_until_one_has_the_checksum(server, tmp_path, monkeypatch, caplog):
    name, home = "pascal07_six_view.mat", f"http://127.0.0.1:{server.server_port}"
    entry = replace(
        built_in.ENTRIES["pascal07"],
        folders=tuple(f"{home}/{place}" for place in ("gone", "other", "good", "spare")),
        sha256={name: hashlib.sha256(CONTENT).hexdigest()},
    )
    monkeypatch.setitem(built_in.ENTRIES, "pascal07", entry)
    monkeypatch.delenv("LMVCAT_MIRROR")
    server.files = {f"/other/{name}": CONTENT + b" "}
    assert all(said in refusal("pascal07") for said in ("HTTP status 404", "checksum"))
    assert kept(tmp_path) == []
    server.files[f"/good/{name}"] = CONTENT
    assert_same(lmvcat.load_dataset("pascal07"), DATA)
    assert server.requests[-1] == f"/good/{name}"
    assert not caplog.text


def test_a_copy_that_was_saved_in_the_cache_by_hand_stays(server, tmp_path, caplog):
    (folder := tmp_path / "cache/pascal07").mkdir(parents=True)
    (folder / "pascal07_six_view.mat").write_bytes(CONTENT)
    assert_same(lmvcat.load_dataset("pascal07"), DATA)
    assert "differs from the official file" in caplog.text
    assert server.requests == []


def test_the_full_3sources_is_a_folder_of_checked_files(server, monkeypatch):
    files = {"3sources.overlap.clist": "sport: 1,2\ntech: 2,10\n"}
    for name, ids in {"bbc": "1\n2\n", "guardian": "10\n2\n", "reuters": "2\n1\n"}.items():
        matrix = "%%MatrixMarket matrix coordinate real general\n3 2 2\n1 1 4\n3 2 5\n"
        files |= {f"3sources_{name}.docs": ids, f"3sources_{name}.mtx": matrix}
    server.files = {f"/data/{name}": text.encode() for name, text in files.items()}
    assert "checksum" in refusal("3sources_full")
    entry = built_in.ENTRIES["3sources_full"]
    sums = {name: hashlib.sha256(files[name].encode()).hexdigest() for name in entry.sha256}
    monkeypatch.setitem(built_in.ENTRIES, "3sources_full", replace(entry, sha256=sums))
    data = lmvcat.load_dataset("3sources_full")
    assert data.view_names == ["bbc", "guardian", "reuters"]
    assert data.labels.tolist() == [[1, 0], [1, 1], [0, 1]]
    assert data.views[1].tolist() == [[0, 0, 0], [0, 0, 5], [4, 0, 0]]
    assert data.view_mask.sum(axis=1).tolist() == [2, 3, 1]
    assert built_in.is_available("3sources_full")


@pytest.mark.parametrize("name", [n for n, e in built_in.ENTRIES.items() if not e.is_small])
def test_offline_the_message_gives_name_source_and_place(server, tmp_path, name):
    server.shutdown()
    server.server_close()
    message = refusal(name)
    assert str(tmp_path / "cache" / name / f"{name}_six_view.mat") in message
    assert built_in.AUTHORS_FOLDER in message
    assert "LMVCAT_DATA" in message


@pytest.mark.parametrize("place", ["espgame/espgame_six_view.mat", "ESPGame_six_view.mat"])
def test_a_users_own_tree_comes_first(server, tmp_path, monkeypatch, caplog, place):
    path = tmp_path / "own" / place
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    monkeypatch.setenv("LMVCAT_DATA", str(tmp_path / "own"))
    assert_same(lmvcat.load_dataset("espgame"), DATA)
    assert "differs from the official file" in caplog.text
    assert server.requests == []


@pytest.mark.parametrize("name", ["emotions", "yeast", "3sources"])
def test_a_small_set_is_checked_and_yields_to_a_local_path(server, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    message = refusal(name)  # the server's file is not the pinned one
    assert "checksum" in message
    assert f"{built_in.SMALL_REPOSITORY}/{name}.mat" in message
    pinned = replace(built_in.ENTRIES["corel5k"], is_small=True)
    monkeypatch.setitem(built_in.ENTRIES, name, pinned)
    assert_same(lmvcat.load_dataset(name), DATA)
    assert_same(lmvcat.load_dataset(name), DATA)
    assert server.requests == [f"/data/{name}.mat"] * 2
    own = learnable_data(rows=9)
    write_folder(tmp_path / name, own)
    assert not is_named(name)
    assert len(lmvcat.load_dataset(name)) == 9


@pytest.mark.parametrize("name", ["emotions", "yeast", "3sources"])
def test_the_pins_are_those_of_the_published_files(name):
    assert (
        built_in.blob_id(reference_file(f"data/small/{name}.mat")) == built_in.ENTRIES[name].blob_id
    )


@pytest.mark.parametrize(("name", "is_flawed"), [("emotions", False), ("3sources", True)])
def test_a_published_file_whose_labels_fit_no_feature_says_so(monkeypatch, caplog, name, is_flawed):
    monkeypatch.setenv("LMVCAT_DATA", str(reference_file(f"data/small/{name}.mat").parent))
    data = lmvcat.load_dataset(name)
    assert ("every method scores at chance" in caplog.text) == is_flawed
    assert bool(built_in.known_flaw(name)) == is_flawed
    features, pairs = np.hstack(data.views), np.triu_indices(len(data), 1)
    features = (features - features.mean(0)) / (features.std(0) + 1e-9)
    alike = [np.corrcoef(rows)[pairs] for rows in (features, data.labels)]
    assert (np.corrcoef(alike)[0, 1] < 0.03) == is_flawed

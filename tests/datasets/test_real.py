import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pyg_gmembed.datasets import RealGraph, catalogue

CONTENT = b"5 6 0.5\n6 9 2\n9 9 1\n"


@pytest.fixture
def replies(monkeypatch):
    """A server on loopback that sends each reply in turn, while promising the whole file."""
    waiting = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(waiting.pop(0))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        entry = {
            "url": f"http://127.0.0.1:{server.server_port}/toy.edges",
            "credit": "ours",
            "licence": "MIT",
        }
        monkeypatch.setitem(
            catalogue(), "toy", entry | {"sha256": hashlib.sha256(CONTENT).hexdigest()}
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield waiting
        server.shutdown()


@pytest.mark.parametrize(
    ("bad", "message"), [(CONTENT[:8], "IncompleteRead"), (CONTENT.replace(b"2", b"3"), "SHA256")]
)
def test_a_bad_download_is_tried_again_and_leaves_no_cache(replies, tmp_path, bad, message):
    replies += [bad, bad, bad, CONTENT]
    with pytest.raises(OSError, match=message):
        RealGraph(tmp_path, "toy")
    assert not list(tmp_path.rglob("*.*"))
    dataset = RealGraph(tmp_path, "toy")
    assert (dataset.names, dataset.credit) == (["5", "6", "9"], "ours")
    assert dataset[0].edge_index.tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]
    assert dataset[0].edge_length.tolist() == [0.5, 0.5, 2, 2]


def test_the_cache_is_used_until_it_is_damaged(replies, tmp_path):
    replies += [CONTENT, CONTENT]
    RealGraph(tmp_path, "toy"), RealGraph(tmp_path, "toy")
    assert len(replies) == 1
    next(tmp_path.rglob("toy.edges")).write_text("1 2\n")
    assert RealGraph(tmp_path, "toy")[0].num_nodes == 3 and not replies


def test_force_reload_downloads_again_and_keeps_the_old_file_if_that_fails(
    replies, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    replies += [CONTENT, CONTENT, CONTENT[:8]]
    assert RealGraph(root="~/graphs", name="toy").root == str(tmp_path / "graphs")
    RealGraph("~/graphs", "toy", force_reload=True)
    with pytest.raises(OSError, match="Could not download"):
        RealGraph("~/graphs", "toy", force_reload=True)
    assert RealGraph("~/graphs", "toy")[0].num_nodes == 3 and not replies


def test_a_local_folder_is_checked_and_not_written_to(replies, tmp_path):
    with pytest.raises(FileNotFoundError, match="toy.edges"):
        RealGraph(tmp_path / "cache", "toy", local=tmp_path)
    (tmp_path / "toy.edges").write_bytes(CONTENT[:-1])
    with pytest.raises(ValueError, match="SHA-256"):
        RealGraph(tmp_path / "cache", "toy", local=tmp_path)
    (tmp_path / "toy.edges").write_bytes(CONTENT)
    assert RealGraph(tmp_path / "cache", "toy", local=tmp_path)[0].num_nodes == 3
    assert not (tmp_path / "cache").exists()

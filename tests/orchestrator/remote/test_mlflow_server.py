"""The MLflow server of a cluster's head."""

import stat
import sys
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest

from lmvcat import InputError
from orchestrator.remote import mlflow_server
from orchestrator.remote.background import Background
from orchestrator.remote.commands import _RemoteStudy
from orchestrator.remote.layout import SERVER
from orchestrator.tracking.ports import free_port
from tests.orchestrator.tracking.support import wait_for


def listens(port):
    return any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections())


@pytest.mark.slow
def test_a_server_with_no_token_is_replaced_by_one_that_asks_for_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server, open_port = Background(SERVER), free_port(0)
    with server.deciding():
        command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(open_port)]
        server.start(command, {}, port=open_port)
    try:
        wait_for(lambda: listens(open_port))
        port, token = mlflow_server.start()
        assert not listens(open_port)
        assert mlflow_server.start() == (port, token)
        address = f"http://127.0.0.1:{port}/health"
        with pytest.raises(HTTPError, match="401"):
            urlopen(address)
        assert urlopen(Request(address, headers={"Authorization": f"Bearer {token}"})).status == 200
        assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
    finally:
        server.stop()


def test_a_head_that_gives_no_token_gets_no_tunnel(tmp_path):
    answers = {"tracker": "http://127.0.0.1:5000"}  # as an earlier release's head answers
    login = SimpleNamespace(ask=lambda verb, **_: answers[verb], cluster_file="cluster.yaml")
    with pytest.raises(InputError, match=r"ray up cluster\.yaml"):
        _RemoteStudy(login, "study", tmp_path).ui(None)

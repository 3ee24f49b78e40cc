"""Who may talk to the app, and what an upload can do. All of it is asked of the test's own server, on loopback."""

import http.client
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

FORMATS = Path(__file__).parents[1] / "formats"
HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
HANDSHAKE["Sec-WebSocket-Key"] = "dHdvdmlld3MgdGVzdCBrZQ=="


def ask(app, path, method="GET", body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", app.port, timeout=30)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, text=response.read().decode(), headers=response.headers)


def upload(app, name, body=b"a,b\n1,2\n", **headers):
    return ask(app, f"{app.path}upload?name={quote(name, safe='')}", "POST", body, **headers)


@pytest.mark.parametrize(("path", "headers", "welcome"), [("", {}, 200), ("websocket/", HANDSHAKE, 101)])
def test_it_needs_the_token_its_own_host_and_its_own_origin(app, path, headers, welcome):
    assert app.address.startswith("http://127.0.0.1:") and len(app.path) > 30
    assert ask(app, app.path + path, Origin=f"http://{app.host}", **headers).status == welcome
    for wrong in ("/", app.path[:-2] + "/", "/%C3%A9/"):
        assert ask(app, wrong + path, **headers).status == 403
    assert ask(app, app.path + path, Host=f"other.test:{app.port}", **headers).status == 403
    for origin in ("http://other.test", f"http://127.0.0.1:{app.port + 1}", "null"):
        assert ask(app, app.path + path, Origin=origin, **headers).status == 403


def test_an_uploaded_name_stays_in_the_folder_and_replaces_nothing(app):
    names = ["../../up.csv", "..\\..\\back.csv", str(app.folder.parent / "whole.csv"), "..", "a\0<b>.csv", "é" * 300]
    kept = [upload(app, name).text for name in names]
    assert kept == [f"data/{name}" for name in ("up.csv", "back.csv", "whole.csv", "upload", "a__b_.csv", "é" * 100)]
    assert [path.name for path in app.folder.parent.iterdir()] == ["work"]
    assert [upload(app, "up.csv", body).text for body in (b"other", b"a,b\n1,2\n")] == ["data/2/up.csv", "data/up.csv"]
    assert (app.folder / "data/up.csv").read_bytes() == b"a,b\n1,2\n"


def test_an_upload_is_refused_by_its_headers_alone(app):
    refusal = upload(app, "refused.csv", None, **{"Content-Length": str(2 * 10**9 + 1)})
    assert (refusal.status, "2 GB" in refusal.text) == (413, True)
    assert upload(app, "refused.csv", None, **{"Transfer-Encoding": "chunked"}).status == 411
    assert upload(app, "refused.csv", None, Origin="http://other.test").status == 403
    assert not list(app.folder.rglob("refused.csv"))


def test_only_the_files_of_a_run_are_served_and_apart_from_the_page(app):
    run = shutil.copytree(FORMATS / "correction-1", app.folder / "runs" / "old")
    (run / "notes.txt").write_text("mine")
    report = ask(app, f"{app.path}runs/old/report.html")
    assert (report.status, report.headers["Content-Security-Policy"].split()[0]) == (200, "sandbox")
    for path in ("old/notes.txt", "old/../old/notes.txt", "old/%2e%2e/%2e%2e/data/up.csv", "%2e%2e/data/up.csv"):
        assert ask(app, f"{app.path}runs/{path}").status == 404

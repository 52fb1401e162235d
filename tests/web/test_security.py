import json
import os
import socket
import stat
from urllib.parse import quote, urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_tone, write_audio

from earmark.web import tokens, uploads


def list_uploads(server):
    return sorted(path.name for path in server.state.uploads.directory.glob("*/*"))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "other.example@localhost"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_middleware_rejects_other_hosts_and_sites(server, headers):
    for method, url in [("GET", "/api/sounds/1/file"), ("POST", "/api/work/scan")]:
        response = server.http.request(method, url, headers=headers)
        assert response.status_code == 403
        assert response.json()["error"]
    assert server.get("/api/work").json()["scan"]["phase"] == "idle"


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1", "[::1]:9000"])
def test_middleware_accepts_any_loopback_host(server, host):
    assert server.get("/api/work", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_middleware_allows_links_but_not_frames(server):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    policy = server.get("/", headers=link).raise_for_status().headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert server.get("/", headers=link | {"Sec-Fetch-Dest": "iframe"}).status_code == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_middleware_requires_token_on_every_address(start_server, host):
    url = urlsplit(start_server(host=host).url)
    token = url.query.removeprefix("token=")
    with httpx.Client(base_url=f"http://127.0.0.1:{url.port}", trust_env=False) as client:
        for path in ["/", "/?token=", "/?token=é", "/api/sounds/1/file", "/static/icon.svg"]:
            assert client.get(path).status_code == 401
        for header in ["Bearer x", "Bearer", token, f"Basic {token}"]:
            assert client.get("/api/work", headers={"Authorization": header}).status_code == 401
        for scheme in ["Bearer", "bearer", "BEARER"]:
            assert client.get(
                "/api/work", headers={"Authorization": f"{scheme} {token}"}
            ).is_success

        page = client.get(f"/?token={token}", follow_redirects=True)
        assert page.is_success
        assert token not in str(page.url)
        cookie = page.history[0].headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert "Max-Age" in cookie
        assert client.get("/api/work").is_success
        assert client.get("/api/work", headers={"Origin": "http://other.example"}).is_client_error


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_server_url_works_on_ipv6_wildcard(start_server):
    url = start_server(host="::").url
    assert httpx.get(url, follow_redirects=True, trust_env=False).is_success


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_load_token_is_stable_and_private():
    token, path = tokens.load_token(), tokens.get_token_path()
    assert tokens.load_token() == token
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o644)
    assert tokens.load_token() != token
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("")
    assert len(tokens.load_token()) == 32


def test_open_in_browser_keeps_token_out_of_arguments(monkeypatch):
    opened_urls = []
    monkeypatch.setattr(tokens.webbrowser, "open", opened_urls.append)
    tokens.open_in_browser("http://127.0.0.1:8765/?token=secret")
    page = tokens.get_token_path().with_name("open.html")
    assert opened_urls == [page.as_uri()]
    assert "url=http://127.0.0.1:8765/?token=secret" in page.read_text()


def test_routes_do_not_accept_paths_as_ids(server, queries):
    path = str(queries / "hum.wav")
    responses = [
        server.get(f"/api/sounds/{quote(path, safe='')}/file"),
        server.get("/static/%2e%2e/app.py"),
        server.post("/api/search", json={"query": {"id": path}}),
    ]
    assert [response.status_code for response in responses] == [404, 404, 422]
    assert server.search_hits(within=[path]) == []


def test_download_rejects_replacement_that_is_not_audio(start_server, tmp_path):
    path = write_audio(tmp_path / "sounds" / "take.wav", make_tone())
    server = start_server(path.parent)
    id = server.find_id("take")
    path.write_text("private notes")
    response = server.get(f"/api/sounds/{id}/file")
    assert response.status_code == 422
    assert "private" not in response.text


@pytest.mark.parametrize("streamed", [False, True])
def test_upload_over_limit_is_rejected_and_deleted(start_server, streamed):
    server, chunks = start_server(max_upload_bytes=1 << 20), [bytes(1 << 18)] * 5
    response = server.post("/api/uploads", content=iter(chunks) if streamed else b"".join(chunks))
    assert response.status_code == 413
    assert "the limit is 1 MiB" in response.json()["error"]
    assert list(server.state.uploads.directory.iterdir()) == []


def test_upload_of_non_audio_is_rejected_and_deleted(start_server):
    server = start_server()
    response = server.post("/api/uploads?name=notes.wav", content=b"some notes")
    assert response.status_code == 422
    assert response.json()["error"].startswith("notes.wav: not audio")
    assert list_uploads(server) == []


@pytest.mark.parametrize("name", ["../../up.wav", "/up.wav", "..", "", "a\0b", "é" * 900, "x.wav/"])
def test_upload_name_cannot_escape_its_directory(start_server, queries, name):
    server, content = start_server(), (queries / "hum.wav").read_bytes()
    sound = server.post("/api/uploads", params={"name": name}, content=content).json()
    assert list_uploads(server) == [sound["name"]]


@pytest.mark.parametrize(("limit", "max_count"), [(50_000, 200), (1 << 20, 2)])
def test_upload_store_evicts_oldest(start_server, queries, monkeypatch, limit, max_count):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_COUNT", max_count)
    server, content = start_server(max_upload_bytes=limit), (queries / "hum.wav").read_bytes()
    ids = [server.post(f"/api/uploads?name={n}", content=content).json()["id"] for n in "abc"]
    assert list_uploads(server) == ["b", "c"]
    assert "drop the file again" in server.get(f"/api/sounds/{ids[0]}").json()["error"]


@pytest.mark.parametrize(
    ("body_or_url", "status", "message"),
    [
        ("/api/sounds/999999", 404, "999999"),
        (f"/api/sounds/{'9' * 30}", 422, "id:"),
        ("/api/sounds/ID/audio?start=nan&end=1", 422, "start:"),
        ("/api/sounds/ID/audio?end=1e300", 422, "end:"),
        ("/api/sounds/ID/audio?end=61", 400, "60"),
        ("/api/sounds/ID/audio?start=5&end=6", 422, "no audio"),
        ("/api/sounds/ID/waveform?start=1&end=0.5", 400, "start < end"),
        ("/api/sounds/ID/spectrogram?width=99999999", 422, "width:"),
        ("/api/sounds/ID/passage?start=0.5&end=0.4", 400, "start < end"),
        ("/api/sounds/ID/summary?length=nan", 400, "invalid length='nan'"),
        ("/api/sounds/ID/preview?format=exe", 400, "mp3"),
        ("/api/sounds/ID/preview?loudness=nan", 400, "loudness"),
        ("/api/sounds/ID/preview?start=1", 400, "both start and end"),
        ("/api/nothing", 404, "Not Found"),
        ("{", 422, "JSON"),
        ("{}", 400, "give a sound"),
        ('{"min_duration": -1}', 422, "min_duration: must be at least 0"),
        ('{"querry": 1}', 422, "querry:"),
        ('{"name": "a", "top": 1e30}', 422, "top: "),
        ('{"query": {"id": ID, "start": NaN}}', 422, "query.start:"),
        ('{"query": {"id": ID}, "order": NaN}', 422, "order:"),
        ('{"query": {"id": ID}, "focus": "mood"}', 400, "timbre"),
        ('{"text": "qwxz"}', 400, "does not have 'qwxz'"),
        ('{"within": ["a\\u0000"]}', 422, "within:"),
        ('{"name": "\\udcff"}', 422, "name:"),
        pytest.param("{" + " " * (1 << 20) + "}", 413, "the limit is 1 MiB", id="long"),
        pytest.param('{"like":' + "[" * 100_000, 400, "body", id="deep"),
    ],
)
def test_error_response_names_the_cause(server, body_or_url, status, message):
    body_or_url, headers = (
        body_or_url.replace("ID", server.find_id("tone 220")),
        {"Content-Type": "application/json"},
    )
    if body_or_url.startswith("/"):
        response = server.get(body_or_url)
    else:
        response = server.post("/api/search", content=body_or_url, headers=headers)
    assert response.status_code == status
    assert message in response.json()["error"]


TIMES = st.sampled_from([0, 1e-9, 1e-3, 0.5, 0.99999, 1, 2, 172_800, -1]) | st.floats()


@given(start=TIMES, end=TIMES, words=st.text(max_size=8))
def test_routes_never_fail_on_arbitrary_times_or_words(server, start, end, words):
    id = server.find_id("tone 220")
    passage = {"id": id, "start": start, "end": end}
    times = {"start": start, "end": end}
    bodies = [
        ("search", {"query": passage}),
        ("search", {"match": words, "name": words, "min_duration": start}),
        ("search", {"within": [words]}),
        ("compare", {"a": passage, "b": passage}),
    ]
    headers = {"Content-Type": "application/json"}
    responses = [
        server.post(f"/api/{route}", content=json.dumps(b), headers=headers) for route, b in bodies
    ]
    for part in ("audio", "waveform", "spectrogram", "passage", "preview"):
        responses.append(server.get(f"/api/sounds/{id}/{part}", params=times))
    for response in responses:
        assert response.is_success or (response.is_client_error and response.json()["error"])

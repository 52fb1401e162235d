import os
import signal
import socket
import subprocess
import sys
import time

import httpx
import psutil
import pytest
from synthesis import make_tone, write_audio


@pytest.fixture
def run_serve(tmp_path, earmark_cli):
    """Run `earmark serve` with its own temporary directory; return the process and a client."""
    processes = []

    def start_process(*arguments):
        (tmp_path / "temporary").mkdir()
        process = subprocess.Popen(
            [sys.executable, "-m", "earmark", "serve", "--port", "0", "--jobs", "1", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
            # A test run in the background inherits SIG_IGN for SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        processes.append(process)
        base_url, token = process.stdout.readline().strip().split("/?token=")
        assert base_url.startswith("http://127.0.0.1:")
        assert token == earmark_cli("serve", "--print-token").stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        return process, httpx.Client(
            base_url=base_url, headers=headers, timeout=120, trust_env=False
        )

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def wait_for_scan(client, predicate):
    deadline = time.monotonic() + 120
    while not predicate(client.get("/api/work").json()["scan"]):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_serve_indexes_directory_and_deletes_uploads_on_sigterm(run_serve, tmp_path):
    path = write_audio(tmp_path / "sounds" / "take.wav", make_tone())
    process, client = run_serve(path.parent)
    wait_for_scan(client, lambda scan: scan["phase"] == "done")
    id = client.post("/api/uploads?name=mine.wav", content=path.read_bytes()).json()["id"]
    [hit] = client.post("/api/search", json={"query": {"id": id}}).json()["hits"]
    assert hit["path"] == str(path)
    assert list((tmp_path / "temporary").rglob("mine.wav"))
    process.terminate()
    assert process.wait(60) == 0
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_serve_stops_scan_and_workers_on_sigint(run_serve, tmp_path, sounds):
    recording = (sounds / "field" / "night.wv").read_bytes()
    (tmp_path / "sounds").mkdir()
    for number in range(60):
        (tmp_path / "sounds" / f"{number}.wv").write_bytes(recording + bytes(number))
    process, client = run_serve(tmp_path / "sounds")
    wait_for_scan(client, lambda scan: scan["total"] and psutil.Process(process.pid).children())
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    _, messages = process.communicate(timeout=30)
    assert (process.returncode, messages.count("\n")) == (0, 1)
    assert workers
    assert [
        worker for worker in psutil.wait_procs(workers, 1)[1] if worker.status() != "zombie"
    ] == []


def test_serve_reports_port_in_use(earmark_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        run = earmark_cli("serve", "--port", port)
    assert run.returncode == 1
    assert f"port {port} is in use" in run.stderr
    assert "--port 0" in run.stderr


def test_serve_rejects_missing_directory(earmark_cli, tmp_path):
    run = earmark_cli("serve", tmp_path / "missing")
    assert (run.returncode, run.stdout) == (1, "")
    assert "no such file or directory" in run.stderr


def test_serve_stops_when_keyboard_interrupt_is_suppressed():
    program = """
import contextlib, signal
from earmark.cli import main
from earmark.web.app_state import AppState

def suppress_signal():
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)

AppState.start_search_warm_up = lambda state: state.task_queue.add_function(suppress_signal)
main()
"""
    command = [sys.executable, "-c", program, "serve", "--port", "0"]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 0

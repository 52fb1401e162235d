"""Use an installed Earmark, without its extras, as a new user would, in an empty directory."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

EARMARK = Path(sys.executable).with_name("earmark")
LIBRARY = ("--library", "earmark-demo/demo.earmark")
KICK, SONG = "earmark-demo/kick.wav", "earmark-demo/song.flac"
# Earmark needs no other program.
os.environ["PATH"] = ""


def run_earmark(*arguments, status=0):
    run = subprocess.run([EARMARK, *arguments], capture_output=True, text=True)
    assert run.returncode == status, run.stderr
    assert "Traceback" not in run.stderr, run.stderr
    return run


run_earmark("demo")
hits = json.loads(run_earmark("search", KICK, *LIBRARY, "--json").stdout)["hits"]
assert "kick" in Path(hits[0]["path"]).name
run_earmark("summarize", SONG, "--length", "20", "--output", "preview.m4a")
assert Path("preview.m4a").stat().st_size > 50_000

for extra, arguments in {
    "plot": ["compare", KICK, KICK, "--plot", "pair.png"],
    "cluster": ["summarize", SONG, "--cluster", "tcp://127.0.0.1:8786"],
    "neural": ["compare", KICK, KICK, "--model", "openai/whisper-tiny"],
}.items():
    assert f"earmark[{extra}]" in run_earmark(*arguments, status=1).stderr

command = [EARMARK, "serve", *LIBRARY, "--port", "0"]
app = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
try:
    url = next(m[0] for line in app.stdout if (m := re.search(r"http://\S+", line)))
    address = url.split("/?token=")[0]
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    page = opener.open(url).read().decode()
    for asset in re.findall(r'(?:src|href)="/?(static/[^"]+)"', page):
        assert opener.open(f"{address}/{asset}").read()
    assert "<title>Earmark" in page
finally:
    app.terminate()
    app.wait(60)
print(f"The install at {sys.prefix} works.")

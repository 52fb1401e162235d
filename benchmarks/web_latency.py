"""Measure the web app's latency in Chromium, against `earmark serve`.

    python benchmarks/web_latency.py LIBRARY [--searches N] [--check]

Each search finds a random file by its name and clicks "Search with this", so its hits are in no
cache. It is timed from the click to the frame after the last visible waveform is drawn. Then the
down arrow is pressed four times a second, and each press is timed until its sound is due at the
browser's output. The map is zoomed and hovered, and timed from each event to the next frame.
Last, 20 browser sessions replay the recorded requests at once.
"""

import argparse
import random
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser_helpers import PLAYBACK_RECORDER, launch_browser

VIEWPORT = {"width": 1440, "height": 900}
CLIENT_COUNT, REQUESTS_PER_CLIENT, KEYS_PER_SEARCH, MAP_EVENT_COUNT = 20, 50, 4, 20
TARGETS_MS = {"click to drawn hits": 200, "key to sound": 100}

TIMING_SCRIPT = """
// Resolves after the next frame, with what `inspect` returned just before that frame was painted.
const waitForPaint = (inspect) =>
  new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 0, inspect())));
const getRows = () => [...document.querySelectorAll(".results .row")];
const isDrawn = (row) =>
  row.getBoundingClientRect().top > innerHeight || row.querySelector("[data-state=drawn]");

async function timeSearch(startTime) {
  const [previousRow] = getRows();
  const inspect = () => ({ isNew: getRows()[0] !== previousRow, isDone: getRows().every(isDrawn) });
  for (let listed; ; ) {
    const { isNew, isDone } = await waitForPaint(inspect);
    if (document.querySelector(".error, [data-state=failed]")) throw new Error("the search failed");
    if (isNew) listed ??= performance.now() - startTime;
    if (isNew && isDone) return { listed, drawn: performance.now() - startTime };
  }
}
addEventListener("click", (event) => (window.searchTimes = timeSearch(event.timeStamp)), true);
addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  window.soundLatency = new Promise((resolve, reject) => {
    const measure = ({ due, outputLatency, state }) =>
      state === "running" ? resolve(due + 1000 * outputLatency - event.timeStamp) : reject(state);
    addEventListener("played", () => measure(played.at(-1)), { once: true });
  });
}, true);
for (const type of ["wheel", "pointermove"]) {
  addEventListener(type, ({ timeStamp }) => {
    window.frameLatency = waitForPaint(() => {}).then(() => performance.now() - timeStamp);
  });
}
"""
REPLAY_SCRIPT = """(requests) => {
  const headers = { "Content-Type": "application/json" };
  const sendRequest = async ({ url, method, body }) => {
    const response = await fetch(url, { method, body, headers });
    await response.arrayBuffer();
    if (!response.ok) throw new Error(response.status);
  };
  window.replayErrors = (async () => {
    const errors = [];
    for (const request of requests)
      await sendRequest(request).catch((error) => errors.push(`${error} ${request.url}`));
    return errors;
  })();
}"""


@contextmanager
def run_server(library):
    """Yield the page's URL and an API client, once the server has warmed up and has a map."""
    command = [sys.executable, "-m", "earmark", "serve", "--port", "0", "--library", library]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            base_url, token = url.split("?token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(
                base_url=base_url, headers=headers, timeout=60, trust_env=False
            ) as client:
                wait_for_task(client, "preparation")
                start_time = time.perf_counter()
                client.post("/api/work/map")
                wait_for_task(client, "map")
                print(f"The map's positions took {time.perf_counter() - start_time:.0f} s.")
                yield url, client
        finally:
            process.terminate()


def wait_for_task(client, name):
    while not (status := client.get("/api/work").json()[name])["runs"]:
        time.sleep(0.2)
    if status["error"]:
        sys.exit(status["error"])


def sample_sounds(client, file_count, count):
    rng, sounds = random.Random(0), {}
    while len(sounds) < min(count, file_count):
        response = client.get(f"/api/sounds/{rng.randint(1, 2 * file_count)}")
        if response.is_success:
            sounds[response.json()["id"]] = response.json()
    return list(sounds.values())


def open_page(browser, url, requests):
    """Open the app, and append each request that it sends to `requests`."""
    page = browser.new_page(viewport=VIEWPORT)
    page.add_init_script(PLAYBACK_RECORDER + TIMING_SCRIPT)
    page.goto(url)
    page.on(
        "request",
        lambda sent: requests.append(
            {"url": sent.url, "method": sent.method, "body": sent.post_data}
        ),
    )
    page.locator(".results .row").first.wait_for()
    return page


def time_searches(page, sounds, times):
    for sound in sounds:
        page.evaluate("location.hash = '#/search'")
        page.get_by_label("Search", exact=True).fill(Path(sound["name"]).stem)
        page.locator(".caption", has_text="with these words").wait_for()
        button = page.get_by_role("listitem", name=sound["name"]).first.get_by_label("Search with")
        button.hover()
        page.wait_for_timeout(400)
        button.click()
        search_times = page.evaluate("searchTimes")
        times["click to listed hits"].append(search_times["listed"])
        times["click to drawn hits"].append(search_times["drawn"])
        for _ in range(KEYS_PER_SEARCH):
            page.wait_for_timeout(250)
            page.keyboard.press("ArrowDown")
            times["key to sound"].append(page.evaluate("soundLatency"))


def time_map(page, times):
    page.evaluate("location.hash = '#/search?map=1'")
    page.locator(".map .caption", has_text="hover").wait_for()
    box = page.locator(".map canvas").bounding_box()
    for index in range(MAP_EVENT_COUNT):
        page.mouse.move(box["x"] + box["width"] / 3 + 8 * index, box["y"] + box["height"] / 2)
        times["map: hover to frame"].append(page.evaluate("frameLatency"))
        page.mouse.wheel(0, 20 if index % 2 else -20)
        page.wait_for_timeout(100)
        times["map: zoom to frame"].append(page.evaluate("frameLatency"))


def replay_requests(browser, url, requests):
    """Replay `requests` from all clients at once. Return the errors and the elapsed seconds."""
    base_url, token = url.split("?token=")
    headers = {"Authorization": f"Bearer {token}"}
    pages = [browser.new_page(extra_http_headers=headers) for _ in range(CLIENT_COUNT)]
    for page in pages:
        page.goto(f"{base_url}api/work")
    start_time = time.perf_counter()
    for index, page in enumerate(pages):
        offset = index * len(requests) // CLIENT_COUNT
        page.evaluate(
            REPLAY_SCRIPT, [*islice(cycle(requests), offset, offset + REQUESTS_PER_CLIENT)]
        )
    errors = [error for page in pages for error in page.evaluate("replayErrors")]
    return errors, time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library")
    parser.add_argument("--searches", type=int, default=15)
    parser.add_argument("--check", action="store_true", help="fail on an error or a slow median")
    options = parser.parse_args()
    with run_server(options.library) as (url, client), sync_playwright() as playwright:
        browser, requests, times = launch_browser(playwright), [], defaultdict(list)
        file_count = client.get("/api/library").json()["files"]
        page = open_page(browser, url, requests)
        time_searches(page, sample_sounds(client, file_count, options.searches), times)
        search_requests = requests.copy()
        time_map(page, times)
        page.close()
        print(f"{f'{file_count:,} files, in ms':<28}{'median':>7}{'95th':>8}{'target':>8}")
        for name, values in times.items():
            median, percentile_95 = np.percentile(values, [50, 95])
            target = TARGETS_MS.get(name, "")
            print(f"{name:<28}{median:7.0f}{percentile_95:8.0f}{target:>8}", flush=True)
        errors, seconds = replay_requests(browser, url, search_requests)
    request_count = CLIENT_COUNT * REQUESTS_PER_CLIENT
    print(f"{len(errors)} errors in {request_count:,} concurrent requests, {seconds:.0f} s")
    for error in errors[:10]:
        print(error)
    is_slow = any(np.median(times[name]) >= target for name, target in TARGETS_MS.items())
    return int(options.check and (is_slow or bool(errors)))


if __name__ == "__main__":
    sys.exit(main())

"""Fixtures that drive the page in a real browser, with real key presses and clicks."""

import os

import numpy as np
import pytest
from browser_helpers import BROWSER_NAME, BROWSER_PATH, PLAYBACK_RECORDER, launch_browser
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser(queries):
    if BROWSER_PATH is None:
        report = pytest.fail if os.environ.get("EARMARK_TEST_ALL") else pytest.skip
        report(f"{BROWSER_NAME} is not on PATH")
    with sync_playwright() as playwright:
        browser = launch_browser(playwright, queries / "hum.wav")
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page whose test fails on a script error, a CSP violation or a request to another host."""
    permissions = ["clipboard-read", "clipboard-write"] if BROWSER_NAME == "chromium" else []
    with browser.new_context(permissions=permissions) as context:
        page, errors = context.new_page(), []
        page.add_init_script(PLAYBACK_RECORDER)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Policy" in message.text and errors.append(message.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or errors.append(sent.url))
        yield page
        assert not errors


class PageDriver:
    """What a user does on the page, and what the page plays."""

    def __init__(self, page):
        self.page = page
        self.row_names = page.locator(".results .row .name")
        self.query_name = page.locator(".search-view .editor .name")
        self.toast = page.locator("#toast")

    def open_view(self, server, route=""):
        self.page.goto(f"{server.url}#/{route}")
        expect(self.page.locator(".view:visible")).to_have_count(1)

    def open_search(self, server, name, parameters=""):
        self.open_view(server, f"search?q={server.find_id(name)}{parameters}")
        expect(self.page.locator(".score-cell").first).to_be_visible()

    def get_row(self, name):
        return self.page.get_by_role("listitem", name=name)

    def click_button(self, name, within=None):
        (within or self.page).get_by_role("button", name=name).click()

    def click_menu_item(self, row_name, item_name):
        self.click_button("More actions", self.get_row(row_name))
        self.page.get_by_role("menuitem", name=item_name).click()

    def type_text(self, label, text):
        """Click the input, and replace its text with real key presses."""
        self.page.get_by_label(label, exact=True).click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.type(text)

    def drop_file(self, path):
        self.page.evaluate(
            """([name, bytes]) => {
              const dataTransfer = new DataTransfer();
              dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
              for (const type of ["dragover", "drop"])
                document.body.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true }));
            }""",
            [path.name, list(path.read_bytes())],
        )

    def move_over_editor(self, fraction, steps=1):
        box = self.page.locator(".editor .waveform:visible").bounding_box()
        x, y = box["x"] + fraction * box["width"], box["y"] + box["height"] / 2
        self.page.mouse.move(x, y, steps=steps)

    def drag_in_editor(self, start_fraction, end_fraction):
        self.move_over_editor(start_fraction)
        self.page.mouse.down()
        self.move_over_editor(end_fraction, steps=3)
        self.page.mouse.up()

    def read_chunk(self):
        """Return the start time, 48 kHz samples and loop flag of the next scheduled buffer."""
        chunk = self.page.evaluate(
            """async () => {
              if (!played.length) await new Promise((resolve, reject) => {
                addEventListener("played", resolve, { once: true });
                setTimeout(reject, 30000, "nothing was played");
              });
              const { when, buffer, loop } = played.shift();
              return { when, loop, samples: buffer.getChannelData(0).join() };
            }"""
        )
        return chunk["when"], np.array(chunk["samples"].split(","), float), chunk["loop"]

    def read_pitch(self):
        """Return the strongest frequency in the first 0.3 s of the next scheduled buffer."""
        return np.abs(np.fft.rfft(self.read_chunk()[1][:14_400], 48_000)).argmax()


@pytest.fixture
def driver(page):
    return PageDriver(page)

import re

import pytest
from browser_helpers import BROWSER_NAME
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_printed_url_logs_in_and_text_inputs_accept_keys(page, driver, server):
    driver.open_view(server, "search?sort=duration")
    expect(page).to_have_url(re.compile(r":\d+/#/search\?sort=duration$"))
    page.reload()
    expect(page.locator(".row .highlighted svg").first).to_be_visible()
    driver.type_text("Search", "sweep")
    expect(page.locator(".results .caption")).to_contain_text("1 sound with these words")
    expect(driver.get_row("sweep.aiff").locator(".highlighted svg")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Choose a file")).to_be_focused()


@pytest.mark.slow
def test_views_fit_the_window_and_label_their_controls(page, driver, server):
    query, like = server.find_id("tone 220"), server.find_id("long note")
    landmarks = {
        f"search?q={query}_0_0.5&like={like}&map=1": ".score-cell",
        f"songs?song={server.find_id('song')}": ".region",
        "library": ".totals dd",
    }
    for route, landmark in landmarks.items():
        driver.open_view(server, route)
        expect(page.locator(landmark).first).to_be_visible()
        for width in (320, 700, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            unlabeled = r"- (button|link|slider|radio|spinbutton|\w+box)\b(?! \")"
            assert not re.findall(unlabeled, page.locator("body").aria_snapshot())


@pytest.mark.slow
@pytest.mark.skipif(BROWSER_NAME != "chromium", reason="needs color scheme emulation")
def test_theme_follows_system_until_overridden(page, driver, server):
    def is_dark():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", color)[0]) < 128

    page.emulate_media(color_scheme="dark")
    driver.open_view(server)
    assert is_dark()
    driver.click_button("Light or dark")
    page.reload()
    assert not is_dark()

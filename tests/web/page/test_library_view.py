import re
import shutil
import threading

import pytest
from playwright.sync_api import expect
from synthesis import make_noise, make_tone, write_audio

import earmark

pytestmark = [pytest.mark.browser, pytest.mark.slow]


class PausingLibrary(earmark.Library):
    """Pauses each scan that reports progress after its first file, until `resume` is set."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.resume = threading.Event()

    def index(self, *paths, progress=None, **options):
        def report_and_pause(done, total):
            progress(done, total)
            assert done != 1 or self.resume.wait(60)
            progress(done, total)

        return super().index(*paths, progress=progress and report_and_pause, **options)


@pytest.fixture
def directory(tmp_path):
    write_audio(tmp_path / "sounds" / "low.wav", make_tone(220))
    return write_audio(tmp_path / "sounds" / "high.wav", make_tone(440)).parent


def get_card(page, name):
    return page.locator(".library-view").get_by_role("region", name=name)


def test_library_view_lists_directories_skips_and_duplicates(page, driver, server, sounds):
    driver.open_view(server, "library")
    expect(get_card(page, "Directories")).to_contain_text(f"{sounds}12 files")
    expect(get_card(page, "Skipped")).to_contain_text("broken.wavnot audio")
    driver.click_button("Find duplicates")
    rows = page.locator(".duplicates .row")
    paths = [str(sounds / "noises" / name) for name in ("hiss 0.wav", "hiss again.flac")]
    expect(rows).to_have_count(2)
    assert sorted(rows.locator(".label .details").all_inner_texts()) == paths
    assert sorted(rows.locator(".duplicate-cell b").all_inner_texts()) == ["Identical", "Keep"]
    expect(driver.get_row("hiss again.flac")).to_contain_text(re.compile(r"kB.*FLAC · 22.1 kHz"))
    for _ in range(2):
        page.keyboard.press("ArrowDown")
        assert len(driver.read_chunk()[1]) / 48_000 == pytest.approx(0.4, abs=0.01)


def test_directory_is_added_and_removed_from_the_page(page, driver, start_server, directory):
    server = start_server(library_class=PausingLibrary)
    driver.open_view(server)
    page.get_by_role("link", name="Add a directory").click()
    expect(page.locator(".library-view .empty-state")).to_contain_text("The library is empty")
    driver.type_text("Directory to add", f"{directory}x")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no such")
    driver.type_text("Directory to add", str(directory)[:-2])
    page.get_by_role("option", name=str(directory)).click()
    page.keyboard.press("Enter")
    expect(get_card(page, "Directories")).to_contain_text("Scanning 1 of 2")
    expect(page.locator(".library-view .empty-state")).to_have_count(0)

    driver.click_button("Stop")
    server.state.library.resume.set()
    expect(get_card(page, "Directories")).to_contain_text("scan interrupted")
    expect(page.locator("#task-status")).to_have_text("Scan incomplete")
    driver.click_button("Rescan")
    expect(get_card(page, "Directories")).to_contain_text(f"{directory}2 files")
    expect(page.locator("#task-status")).to_be_hidden()

    driver.click_button(f"Remove {directory}")
    driver.click_button("Remove", page.get_by_role("dialog"))
    expect(page.locator(".library-view .empty-state")).to_be_visible()
    assert len(list(directory.iterdir())) == 2


def test_scan_progress_survives_failed_poll_and_refreshes_hits(
    page, driver, start_server, directory
):
    server = start_server(directory, library_class=PausingLibrary)
    for seed in range(3):
        write_audio(directory / f"new {seed}.wav", make_noise(seed=seed))
    driver.open_view(server, "library")
    driver.click_button("Rescan")
    expect(get_card(page, "Directories")).to_contain_text("Scanning 1 of 3")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "1")

    page.get_by_role("link", name="Search", exact=True).click()
    driver.click_button("Search with this", driver.get_row("low.wav"))
    expect(page.locator(".row:has(.score-cell)").first).to_contain_text("high.wav")
    page.keyboard.press("ArrowDown")
    page.route("**/api/work", lambda route: route.abort())
    expect(page.locator("#task-status")).to_have_text("Reconnecting…")
    page.unroute("**/api/work")
    expect(page.locator("#task-status")).to_have_text("Scanning 1 of 3")
    server.state.library.resume.set()
    expect(driver.row_names).to_have_count(4)
    expect(page.locator(".row[aria-current]")).to_contain_text("high.wav")
    page.keyboard.press("3")
    expect(get_card(page, "Directories")).to_contain_text("3 added, 2 unchanged")
    expect(get_card(page, "Directories")).to_contain_text("5 files")


def test_collections_are_filled_listed_exported_and_deleted(page, driver, start_server, directory):
    driver.open_view(start_server(directory))
    driver.click_button("Favourite", driver.get_row("low.wav"))
    driver.click_menu_item("high.wav", "Add to a collection")
    expect(page.get_by_label("New collection")).to_be_focused()
    page.keyboard.type("Scene 1/2")
    page.keyboard.press("Enter")
    driver.click_button("Scene 1/2 1")
    expect(driver.row_names).to_have_text(["high.wav"])
    page.reload()
    driver.click_button("Favourites 1")
    expect(driver.row_names).to_have_text(["low.wav"])
    expect(driver.get_row("low.wav").get_by_label("Favourite")).to_have_attribute(
        "aria-pressed", "true"
    )

    page.keyboard.press("3")
    driver.click_button("Rename Scene 1/2")
    page.keyboard.type("Chase")
    page.keyboard.press("Enter")
    with page.expect_download() as download:
        driver.click_button("Export Chase as Playlist")
    assert download.value.path().read_text().splitlines()[-1] == str(directory / "high.wav")
    driver.click_button("Delete Chase")
    driver.click_button("Delete", page.get_by_role("dialog"))
    expect(get_card(page, "Collections").get_by_role("link")).to_have_text(["Favourites"])


def test_row_marks_offline_file(page, driver, start_server, directory):
    server = start_server(directory)
    shutil.rmtree(directory)
    driver.open_view(server)
    expect(page.locator(".row").first).to_contain_text("offline")
    page.keyboard.press("ArrowDown")
    expect(driver.toast).to_contain_text("connect its drive")

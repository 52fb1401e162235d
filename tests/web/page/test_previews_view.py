import av
import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def get_selection(page):
    handles = page.locator(".previews-view .handle")
    return [float(handle.get_attribute("aria-valuenow")) for handle in handles.all()]


def download_preview(page):
    """Click Download, and return the clip's name and duration."""
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the preview").click()
    with av.open(download.value.path()) as clip:
        return download.value.suggested_filename, clip.duration / 1e6


def test_song_shows_sections_and_beat_grid(page, driver, server):
    summary = server.get(f"/api/sounds/{server.find_id('song')}/summary").json()
    driver.open_view(server, "songs")
    driver.type_text("Pick a library song by name", "son")
    page.get_by_role("option", name="song.flac").click()
    expect(page.locator(".region")).to_have_count(len(summary["sections"]))
    assert get_selection(page) == [summary["start"], summary["end"]]
    grid = page.locator(".previews-view .downbeats").get_attribute("d")
    assert grid.count("M") == len(summary["downbeats"]) > 0

    choruses = [section for section in summary["sections"] if section["label"] == "chorus"]
    region = page.locator(".region[data-type=chorus]").last
    box = page.locator(".previews-view .waveform").bounding_box()
    fraction = (region.bounding_box()["x"] - box["x"]) / box["width"]
    assert fraction == pytest.approx(choruses[-1]["start"] / summary["duration"], abs=0.01)
    region.click()
    driver.read_chunk()
    expect(page.locator(".row.playing")).to_contain_text(f"Chorus {len(choruses)}")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Reset")).to_be_visible()
    expected = [choruses[-1]["start"], choruses[-1]["end"]]
    assert get_selection(page) == pytest.approx(expected, abs=0.001)


def test_preview_form_matches_downloaded_clip(page, driver, server):
    driver.open_view(server, f"songs?song={server.find_id('song')}")
    expect(page.locator(".region").first).to_be_visible()
    driver.type_text("Length (s)", "10")
    assert download_preview(page) == ("song preview.mp3", pytest.approx(10, abs=0.1))

    start, end = get_selection(page)
    duration = server.search_hits(name="song")[0]["duration"]
    driver.drag_in_editor(end / duration, (end + 8) / duration)
    page.get_by_label("Format").select_option("flac")
    page.reload()
    expect(page.locator(".region").first).to_be_visible()
    assert get_selection(page) == [start, pytest.approx(end + 8, abs=0.3)]
    length = float(page.get_by_label("Length (s)").input_value())
    assert length == pytest.approx(18, abs=0.3)
    assert download_preview(page) == ("song preview.flac", pytest.approx(length, abs=0.02))

    driver.type_text("Start", "0:05")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Start", exact=True)).to_have_value("0:05.00")
    driver.type_text("Length (s)", "30")
    assert download_preview(page) == ("song preview.flac", pytest.approx(30, abs=0.01))
    assert get_selection(page) == [5, 35]


def test_preview_form_reports_short_song_and_invalid_length(page, driver, server, queries):
    driver.open_view(server, "songs")
    driver.drop_file(queries / "hum.wav")
    expect(page.locator(".warning").first).to_contain_text("Returned whole")
    driver.type_text("Length (s)", "long")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Length must be auto, seconds (30)")


def test_preview_download_warns_about_missed_loudness(page, driver, server):
    driver.open_view(server, f"songs?song={server.find_id('hiss 0')}_0_0.2&loudness=-14&format=wav")
    assert download_preview(page) == ("hiss 0 preview.wav", pytest.approx(0.2, abs=0.01))
    expect(driver.toast).to_contain_text("Loudness not reached")

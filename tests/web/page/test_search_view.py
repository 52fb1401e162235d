import re
import wave

import numpy as np
import pytest
from browser_helpers import BROWSER_NAME
from playwright.sync_api import expect
from synthesis import make_noise, make_tone, write_audio

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_file_drop_lists_hits_with_waveforms_and_scores(page, driver, server, sounds, queries):
    driver.open_view(server)
    driver.drop_file(sounds / "odd" / "broken.wav")
    expect(driver.toast).to_contain_text("broken.wav: not audio")
    driver.drop_file(queries / "hum.wav")
    expect(driver.query_name).to_have_text("hum.wav")
    first_row = page.locator(".results .row").first
    expect(first_row).to_contain_text(re.compile(r"tone 220.wav.*sounds / tones.*1.00 s.*\d\.\d\d"))
    expect(first_row.locator(".highlighted svg")).to_be_visible()
    expect(driver.get_row("tone 330.wav").locator(".score-cell")).to_contain_text(
        re.compile("timbre|pitch|envelope|texture")
    )


def test_record_button_searches_and_releases_microphone_on_view_change(page, driver, server):
    page.add_init_script(
        """const getUserMedia = MediaDevices.prototype.getUserMedia;
        MediaDevices.prototype.getUserMedia = async function (constraints) {
          return (window.stream = await getUserMedia.call(this, constraints));
        };"""
    )
    driver.open_view(server)
    driver.click_button("Record")
    driver.click_button(re.compile("Stop 0:0[1-9]"))
    expect(driver.query_name).to_contain_text("Recording")
    expect(page.locator(".results .row:has(.score-cell)").first).to_be_visible()
    page.keyboard.press("q")
    assert driver.read_pitch() == pytest.approx(225, abs=5)

    page.keyboard.press("r")
    expect(page.get_by_role("button", name=re.compile("Stop 0:"))).to_be_visible()
    assert page.evaluate("stream.active")
    page.keyboard.press("3")
    expect(driver.toast).to_have_text("Recording discarded")
    assert not page.evaluate("stream.active")


def test_search_box_matches_words_in_any_order_from_the_keyboard(page, driver, server):
    driver.open_view(server)
    expect(driver.row_names).to_have_count(12)
    page.keyboard.press("/")
    page.keyboard.type("330 ton")
    expect(page.locator(".results .caption")).to_contain_text("1 sound with these words")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(driver.query_name).to_have_text("tone 330.wav")
    expect(page.get_by_label("Search", exact=True)).to_have_value("")
    expect(driver.row_names.first).to_contain_text("tone")


def test_search_box_finds_by_description(page, driver, server):
    expected = server.search_hits(text="static", top=30)
    driver.open_view(server)
    driver.type_text("Search", "static")
    expect(page.locator(".results .caption")).to_have_text("Sounds like “static”")
    expect(driver.row_names).to_have_text([hit["name"] for hit in expected])
    driver.click_button("More actions", page.locator(".results .row").first)
    expect(page.get_by_role("menuitem", name="Copy the path")).to_be_visible()
    expect(page.get_by_role("menuitem", name="Why it matches")).to_have_count(0)


def test_editor_selection_searches_with_that_range(page, driver, server, queries):
    driver.open_view(server)
    with page.expect_file_chooser() as chooser:
        driver.click_button("Choose a file")
    chooser.value.set_files(queries / "hiss then tone.wav")
    expect(driver.query_name).to_be_visible()
    driver.drag_in_editor(0.01, 0.3)
    expect(driver.row_names.first).to_contain_text("hiss")
    driver.drag_in_editor(0.99, 0.48)
    expect(driver.row_names.first).to_have_text("tone 330.wav")
    page.keyboard.press("[")
    page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator(".search-view .editor .times")).to_contain_text("0:00.86 ")
    driver.click_button("Use all")
    expect(page).to_have_url(re.compile(r"q=u\w{24}$"))


def test_editor_zooms_and_scrolls(page, driver, server):
    def select_viewport():
        driver.drag_in_editor(0.1, 0.9)
        start, end = map(float, page.evaluate("location.hash").split("_")[1:])
        driver.click_button("Use all")
        return start - (end - start) / 8, end + (end - start) / 8

    driver.open_search(server, "long note")
    page.keyboard.press("z")
    assert select_viewport() == pytest.approx((3.75, 11.25), abs=0.05)
    with page.expect_response(re.compile(r"/waveform\?start=7\.\d+&end=15&")):
        page.get_by_role("slider", name="Scroll the waveform").press("End")
    driver.move_over_editor(0.5)
    page.mouse.wheel(0, -200)
    expect(page.locator(".search-view .ruler span").first).not_to_contain_text("0:08")
    assert select_viewport() == pytest.approx((9.375, 13.125), abs=0.1)
    driver.click_button("Fit")
    assert select_viewport() == pytest.approx((0, 15), abs=0.05)


def test_arrow_keys_step_through_hits_and_play_each(page, driver, server):
    driver.open_search(server, "tone 220", "&match=tone")
    pitches = [int(name[5:8]) for name in driver.row_names.all_inner_texts()]
    for key, index in [("ArrowDown", 0), ("ArrowDown", 1), ("ArrowDown", 2), ("ArrowUp", 1)]:
        page.keyboard.press(key)
        assert driver.read_pitch() == pytest.approx(pitches[index], abs=2)
        expect(page.locator(".row[aria-current]")).to_contain_text(str(pitches[index]))


def test_hit_in_long_file_plays_downloads_and_expands(page, driver, server, queries):
    driver.open_view(server)
    driver.drop_file(queries / "beep.wav")
    expect(page.locator(".results .row").first).to_contain_text(re.compile("night.wv.*at 10:00"))
    page.keyboard.press("ArrowDown")
    samples = driver.read_chunk()[1]
    assert np.abs(np.fft.rfft(samples[:14_400], 48_000)).argmax() == pytest.approx(1000, abs=2)
    assert 1.0 < len(samples) / 48_000 < 1.6
    page.keyboard.press("Escape")
    expect(page.locator(".playing")).to_have_count(0)
    assert page.evaluate("played.length") == 0

    with page.expect_download() as download:
        page.keyboard.press("p")
    assert re.fullmatch(r"night at (9|10)m.*\.wav", download.value.suggested_filename)
    with wave.open(str(download.value.path())) as clip:
        assert clip.getframerate() == 8000
        assert 1.0 < clip.getnframes() / 8000 < 1.6

    driver.click_button("+2 in file")
    expect(page.locator(".row.child")).to_contain_text(["at 3:20", "at 6:40"])
    page.keyboard.press("ArrowDown")
    assert driver.read_pitch() == pytest.approx(1100, abs=2)
    page.keyboard.press("Enter")
    expect(driver.query_name).to_have_text("night.wv")
    expect(page.locator(".search-view .editor .times")).to_contain_text(re.compile("^3:(19|20)"))


def test_player_joins_chunks_without_gap_or_click(page, driver, server):
    driver.open_search(server, "long note")
    page.keyboard.press("q")
    (first_time, first, _), (second_time, second, _) = driver.read_chunk(), driver.read_chunk()
    mix = np.pad(second, (round((second_time - first_time) * 48_000), 0))
    mix[: len(first)] += first
    assert np.abs(mix[: 12 * 48_000] - make_tone(523, 12.0, 48_000))[100:].max() < 0.002


def test_player_repeats_loops_unless_turned_off(page, driver, start_server, tmp_path):
    samples = np.tile(make_noise(0.5, decay=12), 8)
    path = write_audio(tmp_path / "sounds" / "hat loop 120 bpm.wav", samples)
    driver.open_view(start_server(path.parent))
    expect(page.locator(".row .attributes")).to_contain_text(re.compile("120 BPM.*loop"))
    page.keyboard.press("ArrowDown")
    _, played, is_looping = driver.read_chunk()
    assert (len(played), is_looping) == (4 * 48_000, True)
    driver.click_button("Repeat loops")
    page.keyboard.press("ArrowDown")
    assert not driver.read_chunk()[2]


def test_history_restores_query_selection_and_inputs(page, driver, server):
    driver.open_search(server, "tone 220")
    initial_names = driver.row_names.all_inner_texts()
    driver.click_button("Search with this", driver.get_row("hiss 1.wav"))
    expect(driver.query_name).to_have_text("hiss 1.wav")
    expect(driver.row_names.first).to_contain_text("hiss")
    page.reload()
    expect(driver.query_name).to_have_text("hiss 1.wav")
    page.go_back()
    expect(driver.row_names).to_have_text(initial_names)
    expect(page.locator(".row[aria-current]")).to_contain_text("hiss 1.wav")

    driver.type_text("Longest (s)", "0.7")
    expect(page).to_have_url(re.compile(r"max_duration=0\.7"))
    page.go_back()
    expect(page.get_by_label("Longest (s)")).to_have_value("")
    page.go_forward()
    expect(page.get_by_label("Longest (s)")).to_have_value("0.7")


def test_like_and_unlike_refine_the_search(page, driver, server):
    driver.open_search(server, "tone 220")
    driver.click_button("More like this", driver.get_row("tone 660.wav"))
    expect(driver.get_row("tone 660.wav")).to_have_count(0)
    driver.click_button("Less like this", driver.get_row("hiss 1.wav"))
    query, like, unlike = ({"id": server.find_id(n)} for n in ("tone 220", "tone 660", "hiss 1"))
    expected = server.search_hits(query=query, like=[like], unlike=[unlike], top=30)
    expect(driver.row_names).to_have_text([hit["name"] for hit in expected])
    expect(page.locator(".chip")).to_contain_text(["tone 660.wav", "hiss 1.wav"])
    page.get_by_role("button", name="Remove this example").first.click()
    expect(driver.get_row("tone 660.wav")).to_be_visible()


def test_filters_accept_key_presses_and_survive_reload(page, driver, server):
    driver.open_search(server, "tone 220")
    page.get_by_role("radio", name="Pitch").check()
    hits = server.search_hits(query={"id": server.find_id("tone 220")}, focus="pitch", top=30)
    expect(page.locator(".score-cell .score")).to_have_text([f"{h['relevance']:.2f}" for h in hits])
    driver.click_button("noises 4")
    expect(page.locator(".chip")).to_contain_text("sounds / noises")
    driver.type_text("Shortest (s)", "-1")
    expect(page.get_by_role("alert")).to_have_text("Shortest must be at least 0")
    driver.type_text("Shortest (s)", "0.7")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Longest (s)")).to_be_focused()
    page.keyboard.type("0.6")
    expect(page.get_by_role("alert")).to_contain_text("must not be more than Longest")
    driver.type_text("Shortest (s)", "0.5")
    expect(driver.row_names).to_have_text(["hiss 1.wav"])
    page.reload()
    expect(driver.row_names).to_have_text(["hiss 1.wav"])
    expect(page.get_by_label("Longest (s)")).to_have_value("0.6")
    expect(page.get_by_role("radio", name="Pitch")).to_be_checked()
    driver.click_button("Reset filters")
    expect(driver.row_names).to_have_count(len(hits))


def test_listing_sorts_and_filters_by_facet(page, driver, server):
    driver.open_view(server)
    page.get_by_label("Sort by").select_option("duration")
    driver.click_button("Descending order")
    expect(driver.row_names.first).to_have_text("night.wv")
    driver.click_button("A4 1", page.get_by_role("region", name="Note"))
    expect(driver.row_names).to_have_text(["tone 440.wav"])
    expect(page.locator(".results .attributes")).to_contain_text(re.compile("A4.*one-shot"))
    expect(page.get_by_role("region", name="Kind").get_by_role("button")).to_have_text(
        ["One-shot 1"]
    )


def test_row_downloads_file_and_copies_path(page, driver, server, sounds):
    path = sounds / "odd" / "sweep.aiff"
    driver.open_search(server, "tone 220")
    with page.expect_download() as download:
        driver.click_menu_item("sweep.aiff", "Download the file")
    assert download.value.suggested_filename == "sweep.aiff"
    assert download.value.path().read_bytes() == path.read_bytes()
    page.keyboard.press("c")
    expect(driver.toast).to_have_text("Path copied")
    driver.type_text("Search", "")
    page.keyboard.press("ControlOrMeta+v")
    expect(page.get_by_label("Search", exact=True)).to_have_value(str(path))


@pytest.mark.skipif(BROWSER_NAME != "chromium", reason="only Chromium implements DownloadURL")
def test_row_drag_offers_file_or_passage(page, driver, server, sounds, queries):
    def drag_out(selector):
        page.locator(f".results .row {selector}").first.hover()
        page.mouse.down()
        page.mouse.move(600, 5, steps=3)
        page.mouse.up()
        _, name, url = page.evaluate("dragData").split(":", 2)
        return name, server.get(url).raise_for_status().content

    driver.open_view(server)
    driver.drop_file(queries / "beep.wav")
    expect(driver.row_names.first).to_have_text("night.wv")
    page.evaluate(
        """() => {
          const { setData } = DataTransfer.prototype;
          DataTransfer.prototype.setData = function (type, data) {
            if (type === "DownloadURL") window.dragData = data;
            setData.call(this, type, data);
          };
        }"""
    )
    assert drag_out(".name") == ("night.wv", (sounds / "field" / "night.wv").read_bytes())
    name, content = drag_out(".waveform")
    assert re.fullmatch(r"night at (599|600)\.\ds\.wav", name)
    assert content.startswith(b"RIFF")
    assert 1.0 < len(content) / (2 * 8000) < 3.2


def test_row_reports_moved_file_and_offers_rescan(page, driver, start_server, tmp_path):
    path = write_audio(tmp_path / "sounds" / "take.wav", make_tone())
    driver.open_view(start_server(path.parent))
    expect(driver.row_names).to_have_text(["take.wav"])
    write_audio(path.with_name("other.wav"), make_noise())
    path.rename(path.with_name("renamed.wav"))
    driver.click_menu_item("take.wav", "Download the file")
    expect(driver.toast).to_contain_text("take.wav was moved, renamed or deleted")
    driver.click_button("Rescan now")
    expect(driver.row_names).to_have_text(["other.wav", "renamed.wav"])


def test_editor_uses_current_duration_of_edited_file(page, driver, start_server, tmp_path):
    path = write_audio(tmp_path / "sounds" / "take.wav", make_tone(seconds=4))
    server = start_server(path.parent)
    write_audio(path, make_tone(seconds=2))
    driver.open_view(server)
    expect(driver.get_row("take.wav")).to_contain_text(re.compile("changed since the scan.*2.00 s"))
    driver.click_button("Search with this")
    expect(driver.query_name).to_be_visible()
    driver.drag_in_editor(0.25, 0.75)
    expect(page.locator(".search-view .editor .times")).to_contain_text("0:00.50 – 0:01.50")  # noqa: RUF001


def test_match_details_joins_and_plays_segments(page, driver, server):
    a, b = ({"id": server.find_id(name)} for name in ("tone 220", "tone 330"))
    matches, dialog = server.post_json("compare", a=a, b=b)["matches"], page.get_by_role("dialog")
    driver.open_search(server, "tone 220")
    driver.click_menu_item("tone 330.wav", "Why it matches")
    expect(dialog.locator("canvas")).to_have_count(2)
    expect(dialog.locator(".connectors path")).to_have_count(len(matches))
    longest_index = np.argmax([np.diff(match["a"]) for match in matches])
    dialog.get_by_role("listitem").nth(int(longest_index)).click()
    assert [driver.read_pitch(), driver.read_pitch()] == pytest.approx([220, 330], abs=10)
    page.reload()
    expect(dialog.locator("canvas")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(page).not_to_have_url(re.compile("why"))
    page.keyboard.press("w")
    expect(dialog).to_contain_text("tone 330.wav")
    page.go_back()
    expect(dialog).to_be_hidden()


def test_match_details_uses_closest_example(page, driver, server):
    driver.open_search(server, "tone 220", f"&like={server.find_id('hiss 2')}")
    driver.click_menu_item("hiss 1.wav", "Why it matches")
    expect(page.locator(".panel-caption .name")).to_have_text(["hiss 2.wav", "hiss 1.wav"])


def test_map_plays_hovered_point_and_searches_on_click(page, driver, server):
    driver.open_view(server)
    page.keyboard.press("m")
    expect(page.locator(".map .caption")).to_contain_text("12 sounds", timeout=120_000)
    driver.click_button("tones 4")
    expect(page.locator(".map .caption")).to_contain_text("4 sounds")
    points, box = server.post_json("map"), page.locator(".map canvas").bounding_box()
    index = points["ids"].index(int(server.find_id("tone 660")))
    scale = min(box["width"], box["height"]) / 2 - 16
    x = box["x"] + box["width"] / 2 + scale * points["x"][index]
    y = box["y"] + box["height"] / 2 + scale * points["y"][index]
    page.mouse.move(x, y)
    expect(page.locator(".map-tooltip")).to_contain_text("tone 660.wav")
    assert driver.read_pitch() == pytest.approx(660, abs=2)
    page.mouse.click(x, y)
    expect(driver.query_name).to_have_text("tone 660.wav")


def test_row_renders_names_and_tags_as_text(page, driver, start_server, tmp_path):
    name, tag = "&lt;img src=x onerror=alert(1)&gt; #1 100%.wav", "<img src=x onerror=alert(2)>"
    write_audio(tmp_path / "sounds" / name, make_tone(), tags={"comment": tag})
    driver.open_view(start_server(tmp_path / "sounds"))
    expect(driver.row_names).to_have_text([name])
    expect(page.locator(".row .label .details")).to_contain_text(tag)
    expect(page.locator("main img")).to_have_count(0)


def test_results_explain_expired_upload(page, driver, server):
    driver.open_view(server, f"search?q=u{'0' * 24}")
    expect(page.get_by_role("alert")).to_contain_text("drop the file again")

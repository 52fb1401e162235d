import io
import os
import shutil
import wave
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from synthesis import make_noise, make_tone, write_audio

import earmark


def read_wav(content):
    with wave.open(io.BytesIO(content)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15
        return samples.reshape(-1, file.getnchannels()).T, file.getframerate()


def test_search_matches_python_api(server, sounds):
    tones = sounds / "tones"
    hits = server.search_hits(
        query={"id": server.find_id("tone 220"), "start": 0.1, "end": 0.7},
        like=[{"id": server.find_id("tone 330")}],
        unlike=[{"id": server.find_id("hiss 1")}],
        focus="pitch",
        max_duration=20,
        top=5,
    )
    expected = server.state.library.search(
        tones / "tone 220.wav",
        start=0.1,
        end=0.7,
        like=[tones / "tone 330.wav"],
        unlike=[sounds / "noises" / "hiss 1.wav"],
        focus="pitch",
        max_duration=20,
        top=5,
    )
    assert len(hits) == 5
    assert [(h["path"], h["score"], h["start"], h["factors"]) for h in hits] == [
        (str(h.path), h.score, h.start, h.factors) for h in expected
    ]


def test_compare_and_summary_match_python_api(server, sounds):
    pair = {
        "a": {"id": server.find_id("tone 220")},
        "b": {"id": server.find_id("tone 330"), "start": 0.2},
    }
    response = server.post("/api/compare", json=pair).json()
    a, b = (sounds / "tones" / f"tone {hz}.wav" for hz in (220, 330))
    expected = earmark.compare(a, b, b_span=(0.2, None))
    assert response["score"] == expected.score
    assert [tuple(match["b"]) for match in response["matches"]] == [m.b for m in expected.matches]

    response = server.get(f"/api/sounds/{server.find_id('song')}/summary?length=12").json()
    expected = earmark.summarize(sounds / "song.flac", length=12)
    assert (response["start"], response["end"]) == (expected.start, expected.end)


def test_compare_covers_an_identical_excerpt(server):
    excerpt = {"id": server.find_id("song"), "start": 20, "end": 29}
    comparison = server.post_json("compare", a=excerpt, b=excerpt)
    assert comparison["verdict"] == "same recording"
    for side in "ab":
        assert sum(np.diff(match[side])[0] for match in comparison["matches"]) > 8.5


def test_upload_is_searchable_and_not_indexed(server, queries):
    sound = server.upload_file(queries / "hum.wav")
    assert (sound["name"], sound["duration"], sound["path"]) == ("hum.wav", 1.0, None)
    assert server.search_hits(query={"id": sound["id"]})[0]["name"] == "tone 220.wav"
    assert server.search_hits(name="hum") == []


def test_audio_seeks_in_long_file(server):
    response = server.get(f"/api/sounds/{server.find_id('night')}/audio?start=599.5&end=600.5")
    [samples], rate = read_wav(response.content)
    assert (rate, len(samples)) == (48_000, 48_000)
    assert np.flatnonzero(np.abs(samples) > 0.05)[0] / rate == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize(
    ("container", "codec"), [("webm", "libopus"), ("asf", "wmav2"), ("adts", "aac"), ("ac3", "ac3")]
)
def test_audio_seek_error_is_under_two_milliseconds(server, tmp_path, container, codec):
    path = tmp_path / "long.bin"
    with av.open(path, "w", container) as output:
        stream = output.add_stream(codec, 48_000, layout="mono", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(make_noise(14, 48_000)[None], "flt", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        output.mux(stream.encode(frame) + stream.encode(None))
    url = f"/api/sounds/{server.upload_file(path)['id']}/audio"
    [whole], _ = read_wav(server.get(f"{url}?end=13").content)
    [part], _ = read_wav(server.get(f"{url}?start=12&end=12.1").content)
    position = 11.9 + np.correlate(whole[round(11.9 * 48_000) :], part).argmax() / 48_000
    assert position == pytest.approx(12, abs=0.002)


@pytest.mark.parametrize("channels", [4, 6, 16])
def test_audio_downmix_includes_every_channel(server, tmp_path, channels):
    samples = np.zeros((channels, 96_000))
    samples[-1] = make_tone(440, 1.0, 96_000)
    sound = server.upload_file(
        write_audio(tmp_path / "many.wav", samples, 96_000, codec="pcm_f64le")
    )
    played, rate = read_wav(server.get(f"/api/sounds/{sound['id']}/audio?end=5").content)
    assert (played.shape, rate) == ((2, 48_000), 48_000)
    assert np.abs(played).max() > 0.03


def test_audio_normalizes_floats_on_integer_scale(server, tmp_path):
    clean = make_tone(440, 0.5, 48_000)
    sound = server.upload_file(
        write_audio(tmp_path / "loud.wav", clean * 2**15, 48_000, codec="pcm_f32le")
    )
    [played], _ = read_wav(server.get(f"/api/sounds/{sound['id']}/audio?end=1").content)
    assert played == pytest.approx(clean / np.abs(clean).max(), abs=1e-3)


def test_preview_has_requested_format_and_length(server):
    response = server.get(f"/api/sounds/{server.find_id('song')}/preview?length=10&format=flac")
    assert response.headers["content-disposition"].endswith("song%20preview.flac")
    with av.open(io.BytesIO(response.content)) as clip:
        assert (clip.format.name, clip.duration / 1e6) == ("flac", pytest.approx(10, abs=0.01))


def test_waveforms_batch_matches_single_requests(server):
    ids = [server.find_id("sweep"), "999999", server.find_id("hiss 2")]
    first, _, last = (server.get(f"/api/sounds/{id}/waveform?width=9").json() for id in ids)
    assert server.get("/api/waveforms", params={"id": ids, "width": 9}).json() == [
        first,
        None,
        last,
    ]


def test_waveform_cache_is_invalidated_by_edit(start_server, tmp_path):
    path = write_audio(tmp_path / "sounds" / "take.wav", make_tone())
    server = start_server(path.parent)
    url = f"/api/sounds/{server.find_id('take')}/waveform?width=10"
    before = server.get(url).json()
    write_audio(path, make_tone(seconds=2.0) / 2)
    after = server.get(url).json()
    assert (before["end"], after["end"]) == (0.5, 2.0)
    assert max(after["highs"]) == pytest.approx(max(before["highs"]) / 2, abs=1e-3)


def test_sound_routes_reject_offline_file_with_reason(start_server, tmp_path):
    drive = write_audio(tmp_path / "drive" / "take.wav", make_tone()).parent
    server = start_server(drive)
    shutil.rmtree(drive)
    [hit] = server.search_hits(name="take")
    assert hit["offline"]
    parts = ["file", "audio?end=1", "waveform", "spectrogram", "passage?start=0&end=1", "summary"]
    responses = [server.get(f"/api/sounds/{hit['id']}/{part}") for part in parts]
    for response in [*responses, server.post("/api/search", json={"query": {"id": hit["id"]}})]:
        assert response.status_code == 409
        assert "take.wav is offline" in response.json()["error"]


def test_search_and_download_handle_non_utf8_names(start_server, tmp_path):
    directory = tmp_path / "sounds" / os.fsdecode(b"caf\xe9")
    try:
        path = write_audio(directory / os.fsdecode(b'a\xff"\r\nX-Evil: 1.wav'), make_tone())
    except OSError:
        pytest.skip("this file system takes no such name")
    write_audio(directory.parent / "other.wav", make_noise())
    (directory / os.fsdecode(b"bad\xfe.wav")).write_text("not audio")
    server = start_server(directory.parent)
    [hit] = server.search_hits(name="evil")
    assert hit["name"] == 'a\\udcff"\r\nX-Evil: 1.wav'
    assert server.search_hits(within=[hit["folder"]]) == [hit]
    assert server.get("/api/library").json()["skipped"][0]["path"].endswith("bad\\udcfe.wav")
    response = server.get(f"/api/sounds/{hit['id']}/file")
    assert response.content == path.read_bytes()
    assert "x-evil" not in response.headers
    assert response.headers["content-disposition"].endswith("''a____X-Evil_%201.wav")


def test_duplicates_are_discarded_after_scan(start_server, tmp_path):
    first, second = (
        write_audio(tmp_path / "sounds" / name, make_noise()) for name in ("a.wav", "b.flac")
    )
    server = start_server(first.parent)
    server.post("/api/work/duplicates")
    server.wait_for_tasks()
    [group] = server.get("/api/duplicates").json()["groups"]
    assert [sound["name"] for sound in group] == ["a.wav", "b.flac"]
    assert server.get("/api/duplicates?offset=1").json() == {
        "total": 1,
        "groups": [],
        "summaries": [],
    }
    second.unlink()
    server.post("/api/work/scan")
    assert server.wait_for_tasks()["scan"]["result"]["removed"] == 1
    assert server.get("/api/duplicates").status_code == 404


def test_task_failure_is_reported_and_queue_continues(start_server):
    def raise_error(progress):
        raise earmark.EarmarkError("the disk is full")

    server = start_server()
    server.state.scan_task.submit_run(raise_error)
    server.post("/api/work/duplicates")
    work = server.wait_for_tasks()
    assert (work["scan"]["phase"], work["scan"]["error"]) == ("failed", "the disk is full")
    assert work["duplicates"]["phase"] == "done"


def test_server_gives_concurrent_clients_same_responses(server):
    ids = [server.find_id(name) for name in ("tone 220", "tone 440", "hiss 1", "sweep")]

    def fetch_responses(number):
        id = ids[number % len(ids)]
        parts = [server.get(f"/api/sounds/{id}/{part}") for part in ("waveform", "audio?end=1")]
        return server.search_hits(query={"id": id}), [p.raise_for_status().content for p in parts]

    with ThreadPoolExecutor(20) as clients:
        assert (
            list(clients.map(fetch_responses, range(40)))
            == [fetch_responses(n) for n in range(4)] * 10
        )


def test_openapi_describes_every_route_without_docs_pages(server):
    paths = server.get("/openapi.json").json()["paths"]
    assert {"/api/search", "/api/uploads", "/api/sounds/{id}/audio"} <= paths.keys()
    for operation in (item for methods in paths.values() for item in methods.values()):
        assert operation["description"]
        assert "Refusal" in str(operation["responses"]["4XX"])
    assert server.get("/docs").status_code == server.get("/redoc").status_code == 404

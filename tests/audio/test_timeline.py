"""Gaps, chains and multiple streams: every reader uses the timeline that a player shows."""

import io

import numpy as np
import pytest
from audio_measurements import decode_audio, find_clip_offset
from file_builders import write_video, write_vorbis
from synthesis import RATE, make_noise, make_silence, make_tone, write_audio

from earmark import AudioError
from earmark.audio import reader as reader_module
from earmark.audio.clip import ClipOptions, write_clip
from earmark.audio.decoder import open_audio
from earmark.audio.ogg import Page, read_page
from earmark.audio.playback import render_playback_wav
from earmark.fileio.file_slice import FileSlice


def make_signal(seconds, rate=RATE, seed=0):
    return np.convolve(make_noise(seconds, rate, seed=seed), np.hanning(12) / 4, "same").astype(
        "f4"
    )


def read_all(path, start=0.0, end=None):
    with open_audio(path) as reader:
        samples = np.concatenate(list(reader.iter_blocks(start, end)), axis=1)
        return samples, reader.rate, reader.get_warnings()


def check_timeline(path, marker, marker_time, tolerance=0.002):
    """Assert that a full read, a clip and playback all have `marker` at `marker_time`."""
    samples, rate, warnings = read_all(path)
    assert warnings == []
    found_time = find_clip_offset(marker, (samples, rate), near=marker_time)
    assert found_time == pytest.approx(marker_time, abs=tolerance)
    start, end, file = marker_time + 0.2, marker_time + 0.7, io.BytesIO()
    write_clip(path, file, start=start, end=end, options=ClipOptions("wav"))
    for data in (file.getvalue(), render_playback_wav(path, start, end)):
        excerpt = decode_audio(data)
        assert excerpt[0].std() > 0.02
        assert find_clip_offset(excerpt, marker) == pytest.approx(0.2, abs=tolerance)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("segment_times", [(0, 9), (8, 10)], ids=["gap", "late start and gap"])
def test_iter_blocks_fills_timestamp_gaps_with_silence(tmp_path, suffix, segment_times):
    first, second = make_signal(1, seed=1)[: 20 * 1024], make_signal(5)
    segments = list(zip(segment_times, (first, second), strict=True))
    path = write_video(tmp_path / f"a.{suffix}", [segments], video_seconds=16)
    # Without an edit list, a player counts the encoder's priming samples.
    tolerance = 0.002 if suffix == "mp4" else 0.05
    check_timeline(path, (second[None, 3 * RATE : 4 * RATE], RATE), segment_times[1] + 3, tolerance)
    gap, _, _ = read_all(path, segment_times[1] - 0.6, segment_times[1] - 0.1)
    assert gap.shape == (1, RATE // 2)
    assert not gap.any()


def test_iter_blocks_skips_a_discontinuity_between_joined_transport_streams(tmp_path):
    path = write_video(tmp_path / "a.ts", [[(0, make_signal(3))]], video_seconds=3)
    path.write_bytes(2 * path.read_bytes())
    assert read_all(path)[0].shape[1] / RATE == pytest.approx(6, abs=0.2)


LINK_WRITERS = {
    "vorbis": lambda path, samples, rate: write_vorbis(path, samples, rate),
    "other vorbis": lambda path, samples, rate: write_vorbis(path, samples, rate, 0.1),
    "opus": lambda path, samples, rate: write_audio(path, samples, rate),
    "flac": lambda path, samples, rate: write_audio(path, samples, rate, codec="flac"),
}


@pytest.mark.parametrize(
    ("first_codec", "codec", "rate", "channel_count"),
    [
        ("vorbis", "vorbis", RATE, 1),
        ("vorbis", "other vorbis", RATE, 1),
        ("vorbis", "vorbis", 32_000, 2),
        ("vorbis", "opus", 48_000, 1),
        ("opus", "flac", 16_000, 1),
        ("flac", "vorbis", 16_000, 2),
    ],
)
def test_chain_reader_decodes_and_seeks_in_every_link(
    tmp_path, first_codec, codec, rate, channel_count
):
    signal = make_signal(2, rate)
    first = LINK_WRITERS[first_codec](tmp_path / "1.ogg", make_signal(13, seed=1), RATE)
    second = LINK_WRITERS[codec](tmp_path / "2.ogg", [signal] * channel_count, rate)
    (path := tmp_path / "a.ogg").write_bytes(first.read_bytes() + second.read_bytes())
    check_timeline(path, (signal[None, rate // 2 : 3 * rate // 2], rate), 13.5)
    samples, output_rate, _ = read_all(path)
    assert (len(samples), samples.shape[1] / output_rate) == (
        channel_count,
        pytest.approx(15, 1e-4),
    )
    assert np.abs(samples).max() < 0.9


def test_chain_reader_splits_links_that_share_a_serial_number(tmp_path):
    path = write_vorbis(tmp_path / "a.ogg", make_signal(1))
    path.write_bytes(3 * path.read_bytes())
    samples, _, _ = read_all(path)
    np.testing.assert_array_equal(samples, np.tile(samples[:, :RATE], 3))


@pytest.mark.parametrize("codec", ["vorbis", "opus", "flac"])
def test_iter_blocks_starts_a_captured_broadcast_at_zero(tmp_path, codec):
    signal = make_signal(14)
    data = LINK_WRITERS[codec](path := tmp_path / "a.ogg", signal, RATE).read_bytes()
    file, pages = FileSlice(io.BytesIO(data), 0, len(data)), []
    while page := read_page(file, sum(map(len, pages))):
        granule = int.from_bytes(page.header[6:14], "little", signed=True)
        granule += 10**7 if granule > 0 else 0
        header = page.header[:6] + granule.to_bytes(8, "little", signed=True) + page.header[14:]
        pages.append(Page(header, page.payload).serialize())
    path.write_bytes(2 * b"".join(pages))
    samples, rate, _ = read_all(path)
    assert samples.shape[1] / rate == pytest.approx(28, abs=0.03)
    np.testing.assert_allclose(
        read_all(path, 26, 27)[0], samples[:, 26 * rate : 27 * rate], atol=0.01
    )


def test_iter_blocks_seeks_exactly_in_adpcm(tmp_path):
    path = write_audio(tmp_path / "a.wav", make_signal(14), codec="adpcm_ima_wav")
    np.testing.assert_array_equal(read_all(path, 13)[0], read_all(path)[0][:, 13 * RATE :])


def test_multi_mono_reader_returns_each_stream_as_a_channel(tmp_path):
    signals = [make_silence(2), make_tone(300, 2), make_tone(700, 1)]
    path = write_video(tmp_path / "a.mov", [[(0, each)] for each in signals], codec="pcm_s24le")
    samples, _, warnings = read_all(path)
    expected = [np.pad(each, (0, 2 * RATE - len(each))) for each in signals]
    np.testing.assert_allclose(samples, expected, atol=1e-6)
    np.testing.assert_array_equal(read_all(path, 0.4, 1.6)[0], samples[:, 8820:35280])
    assert warnings == []


@pytest.mark.parametrize(("channel_count", "languages"), [(2, None), (1, ["eng", "deu", "fra"])])
def test_open_audio_reads_only_the_first_of_stems_or_languages(tmp_path, channel_count, languages):
    signals = [np.squeeze([make_tone(hz, 1)] * channel_count) for hz in (300, 500, 700)]
    path = write_video(tmp_path / "a.mp4", [[(0, each)] for each in signals], languages=languages)
    samples, _, _ = read_all(path)
    assert len(samples) == channel_count
    assert np.abs(np.fft.rfft(samples[0], RATE)).argmax() == 300


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts", "avi"])
def test_get_warnings_is_empty_when_the_video_outlasts_the_audio(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", [[(0, make_signal(1))]], video_seconds=5)
    assert read_all(path)[2] == []


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "mp3", "ogg", "mka"])
def test_get_warnings_reports_a_truncated_file(tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", make_signal(6))
    assert read_all(path)[2] == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (warning,) = read_all(path)[2]
    assert warning.startswith("truncated source")


def test_iter_blocks_keeps_later_times_after_a_damaged_region(tmp_path):
    signal = make_signal(14)
    data = bytearray((path := write_audio(tmp_path / "a.flac", signal)).read_bytes())
    data[50_000:70_000] = bytes(20_000)
    path.write_bytes(data)
    samples, _, warnings = read_all(path)
    np.testing.assert_allclose(samples[0, -RATE:], signal[-RATE:], atol=1e-4)
    np.testing.assert_allclose(read_all(path, 13)[0][0], signal[-RATE:], atol=1e-4)
    assert samples.shape[1] == len(signal)
    assert warnings[0].startswith("damaged source")


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_iter_blocks_rejects_an_overlong_file_before_decoding(tmp_path, monkeypatch, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", make_signal(30))
    monkeypatch.setattr(reader_module, "MAX_SECONDS", 25)
    monkeypatch.setattr("earmark.audio.ffmpeg_reader.MAX_SECONDS", 25)
    with open_audio(path) as reader, pytest.raises(AudioError, match="limit of 48 hours"):
        next(reader.iter_blocks())
    assert read_all(path, 1, 2)[0].shape == (1, RATE)


def test_iter_blocks_ignores_an_overlong_header_duration_without_data(tmp_path):
    data = bytearray((path := write_audio(tmp_path / "a.flac", make_signal(1))).read_bytes())
    data[21] |= 0x0F  # the top bits of the total sample count in STREAMINFO
    path.write_bytes(data)
    assert read_all(path)[0].shape == (1, RATE)

import io
import struct
import tracemalloc

import av
import numpy as np
import pytest
from audio_measurements import decode_audio, find_clip_offset
from file_builders import make_id3, make_wav, write_vorbis
from hypothesis import given
from hypothesis import strategies as st
from synthesis import RATE, make_chirp, make_noise, make_silence, make_tone, write_audio

import earmark
from earmark import Audio, AudioError
from earmark.audio.clip import ClipOptions, write_clip
from earmark.audio.decoder import open_audio
from earmark.audio.ogg import Page, read_page
from earmark.audio.preprocessing import load_mono_blocks
from earmark.fileio.file_slice import FileSlice


def load_mono(source, **time_range):
    return np.concatenate(list(load_mono_blocks(source, rate=RATE, **time_range)))


def compute_correlation(a, b):
    size = min(len(a), len(b))
    return abs(np.corrcoef(a[:size], b[:size])[0, 1])


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".flac", ".mp3", ".m4a", ".opus", ".mka"])
def test_open_audio_reads_every_format_completely_and_aligned(tmp_path, suffix):
    signal = make_chirp(seconds=2)
    samples = load_mono(
        write_audio(tmp_path / f"a{suffix}", make_chirp(seconds=2, rate=44_100), 44_100)
    )
    assert len(samples) / RATE == pytest.approx(2, abs=0.05)
    assert compute_correlation(samples, signal) > 0.95


@pytest.mark.parametrize("name", ["a.mp3", "a.FLAC", "a", "a.txt"])
def test_open_audio_detects_the_format_by_content(tmp_path, name):
    assert (
        compute_correlation(
            load_mono(write_audio(tmp_path / "b.flac", make_chirp()).rename(tmp_path / name)),
            make_chirp(),
        )
        > 0.99
    )


def test_open_audio_reads_the_audio_of_a_video(tmp_path):
    with av.open(tmp_path / "video.mp4", "w") as container:
        video = container.add_stream("mpeg4", 10, width=16, height=16)
        signal = container.add_stream("aac", RATE, layout="mono")
        container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(make_chirp()[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(signal.encode(frame) + signal.encode(None))
        container.mux(video.encode(None))
    assert compute_correlation(load_mono(tmp_path / "video.mp4"), make_chirp()) > 0.95


@pytest.mark.parametrize("stated_size", [0, 1000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_open_audio_ignores_a_wrong_wav_length(tmp_path, stated_size):
    path = write_audio(tmp_path / "a.wav", make_tone(seconds=2))
    data = path.read_bytes()
    offset = data.index(b"data") + 4
    riff = struct.pack("<I", min(stated_size + offset - 4, 0xFFFFFFFF))
    path.write_bytes(
        data[:4] + riff + data[8:offset] + struct.pack("<I", stated_size) + data[offset + 4 :]
    )
    assert len(load_mono(path)) == 2 * RATE


@pytest.mark.parametrize(
    "tail", [b"JUNK\0\x20\0\0" + b"x" * 0x2000, b"ID3" + b"x" * 5000, bytes(5000)], ids=len
)
def test_open_audio_ignores_bytes_after_the_wav_data(tmp_path, tail):
    path = write_audio(tmp_path / "a.wav", make_tone(seconds=1))
    path.write_bytes(path.read_bytes() + tail)
    assert len(load_mono(path)) == RATE


def test_open_audio_reads_a_truncated_mp3_to_its_end(tmp_path):
    path = write_audio(tmp_path / "a.mp3", make_noise(10))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert len(load_mono(path)) / RATE == pytest.approx(5, abs=0.3)


def test_open_audio_preserves_pitch_across_a_rate_change(tmp_path):
    first = write_audio(tmp_path / "a.mp3", make_tone(440, 2, 44_100), 44_100)
    second = write_audio(tmp_path / "b.mp3", [make_tone(440, 2, 32_000)] * 2, 32_000)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    samples = load_mono(first)
    assert len(samples) / RATE == pytest.approx(4, abs=0.2)
    assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 440


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -1e30])
def test_open_audio_zeroes_non_finite_and_huge_floats(tmp_path, invalid_value):
    signal = make_chirp()
    signal[[0, 5000]] = invalid_value
    assert (
        compute_correlation(
            load_mono(write_audio(tmp_path / "a.wav", signal, codec="pcm_f32le")), make_chirp()
        )
        > 0.99
    )


@pytest.mark.parametrize(("gain", "offset"), [(30_000, 0), (0.001, 0), (0.1, 0.5)])
def test_downmix_is_invariant_to_gain_and_dc_offset(tmp_path, gain, offset):
    signal = np.r_[make_silence(0.3), make_noise(0.5, decay=8), make_silence(0.3)]
    changed = write_audio(tmp_path / "a.wav", signal * gain + offset, codec="pcm_f32le")
    assert earmark.compare(Audio(signal, RATE), changed).score > 0.98


@pytest.mark.parametrize("samples", [make_silence(1), make_silence(1) + 0.3, make_tone() * 1e-5])
def test_downmix_rejects_silence(tmp_path, samples):
    with pytest.raises(AudioError, match="silent"):
        load_mono(write_audio(tmp_path / "a.wav", samples, codec="pcm_f32le"))


@pytest.mark.parametrize(
    ("name", "layout", "channels", "active_channel"),
    [
        ("a.wav", "5.1", 6, 3),
        ("a.flac", "7.1", 8, 7),
        ("a.m4a", "7.1", 8, 1),
        ("a.wav", None, 3, 2),
        ("a.wav", None, 36, 20),
    ],
)
def test_downmix_keeps_a_single_active_channel(tmp_path, name, layout, channels, active_channel):
    samples = np.zeros((channels, RATE), np.float32)
    samples[active_channel] = make_chirp(seconds=1)
    assert (
        compute_correlation(
            load_mono(write_audio(tmp_path / name, samples, layout=layout)), samples[active_channel]
        )
        > 0.95
    )


def test_downmix_does_not_cancel_inverted_stereo(tmp_path):
    assert (
        compute_correlation(
            load_mono(write_audio(tmp_path / "a.wav", [make_chirp(), -make_chirp()])), make_chirp()
        )
        > 0.99
    )


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\nb.mp3\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile b.mp3\n",
    ],
)
@pytest.mark.parametrize("name", ["a.mp3", "a.m3u8"])
def test_open_audio_never_follows_a_playlist(tmp_path, playlist, name):
    write_audio(tmp_path / "b.mp3", make_tone())
    (tmp_path / name).write_text(playlist)
    with pytest.raises(AudioError):
        load_mono(tmp_path / name)


@pytest.mark.parametrize("name", ["concat:b.wav", "file:b.wav", "http:b.wav", "b%d.wav"])
def test_open_audio_never_treats_a_name_as_a_protocol(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for other in ("b.wav", "b1.wav"):
        write_audio(other, make_noise())
    write_audio(name, make_chirp())
    assert compute_correlation(load_mono(name), make_chirp()) > 0.99


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "no such file"), (b"", "empty"), (b"plain text" * 500, "not audio|no audio")],
)
def test_describe_names_the_path_and_reason_of_a_bad_input(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(AudioError, match=f"a.wav: .*({reason})"):
        earmark.describe(tmp_path / "a.wav")


def test_check_limits_rejects_rates_and_channel_counts(tmp_path):
    with pytest.raises(AudioError, match="limits are 1000"):
        load_mono(write_audio(tmp_path / "a.wav", make_tone(), 2))
    with pytest.raises(AudioError, match="limit is 256"):
        Audio(np.ones((300, 1000)), RATE)


@given(st.integers(0, 2**32 - 1), st.sampled_from([".wav", ".flac", ".mp3", ".m4a", ".opus"]))
def test_open_audio_gives_samples_or_audio_error_for_random_damage(tmp_path_factory, seed, suffix):
    random = np.random.default_rng(seed)
    path = write_audio(tmp_path_factory.mktemp("damaged") / f"a{suffix}", make_chirp())
    data = np.frombuffer(path.read_bytes(), np.uint8).copy()
    data[random.integers(random.choice([100, len(data)]), size=5)] = random.integers(256, size=5)
    path.write_bytes(data.tobytes())
    try:
        samples = load_mono(path)
    except AudioError as error:
        reason = str(error)
    else:
        reason = "read" if np.isfinite(samples).all() else ""
    assert reason


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".opus", ".mka"])
def test_iter_blocks_after_a_seek_matches_a_full_read(tmp_path, suffix):
    path = write_audio(tmp_path / f"a{suffix}", np.tile(make_chirp(seconds=1.7), 10))
    with open_audio(path) as reader:
        full, rate = np.concatenate(list(reader.iter_blocks()), axis=1)[0], reader.rate
    with open_audio(path) as reader:
        excerpt = np.concatenate(list(reader.iter_blocks(14, 15)), axis=1)[0]
    np.testing.assert_allclose(excerpt, full[14 * rate : 15 * rate], atol=0.02)


def test_load_mono_blocks_uses_bounded_memory(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.tile(make_noise(1), 600))
    tracemalloc.start()
    samples = sum(len(block) for block in load_mono_blocks(path, rate=RATE))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 600 * RATE
    assert peak < samples * 4 / 5


@pytest.mark.parametrize(
    ("name", "codec", "expected_codec", "bit_depth"),
    [
        ("a.wav", "pcm_u8", "pcm_u8", 8),
        ("a.wav", "pcm_s16le", "pcm_s16le", 16),
        ("a.wav", "pcm_s24le", "pcm_s24le", 24),
        ("a.wav", "pcm_s32le", "pcm_s32le", 32),
        ("a.wav", "pcm_f64le", "pcm_f64le", 64),
        ("a.wav", "pcm_mulaw", "pcm_mulaw", None),
        ("a.wav", "adpcm_ms", "adpcm_ms", None),
        ("a.aiff", "pcm_s24be", "pcm_s24be", 24),
        ("a.aiff", "pcm_s16le", "pcm_s16le", 16),
        ("a.caf", "pcm_s24le", "pcm_s24le", 24),
        ("a.flac", "flac", "flac", 16),
        ("a.mp3", "libmp3lame", "mp3", None),
    ],
)
def test_open_audio_matches_ffmpeg_and_reports_the_stream(
    tmp_path, name, codec, expected_codec, bit_depth
):
    path = write_audio(tmp_path / name, [make_chirp(), make_tone()], codec=codec)
    with open_audio(path) as reader:
        samples, info = np.concatenate(list(reader.iter_blocks()), axis=1), reader.stream_info
    np.testing.assert_array_equal(samples, decode_audio(path)[0].astype(np.float32))
    assert (info.codec, info.bit_depth, info.sample_rate) == (expected_codec, bit_depth, RATE)
    assert info.channels == 2
    assert info.bit_rate > 30_000


def test_open_audio_reads_24_valid_bits_in_32(tmp_path):
    pcm_guid = bytes.fromhex("0100000000001000800000aa00389b71")
    header = struct.pack("<HHIIHHHHI", 0xFFFE, 1, RATE, 4 * RATE, 4, 32, 22, 24, 4) + pcm_guid
    data = (make_chirp() * 2**23).astype("<i4") << 8
    (tmp_path / "a.wav").write_bytes(make_wav(header, data.tobytes()))
    with open_audio(tmp_path / "a.wav") as reader:
        np.testing.assert_allclose(next(reader.iter_blocks())[0], make_chirp(), atol=1e-6)
        assert reader.stream_info.bit_depth == 24


def test_open_audio_reads_ogg_inside_wav(tmp_path):
    ogg = write_vorbis(tmp_path / "a.ogg", make_chirp()).read_bytes()
    header = struct.pack("<HHIIHH", 0x674F, 1, RATE, 2 * RATE, 2, 16)
    (tmp_path / "a.wav").write_bytes(make_wav(header, ogg))
    np.testing.assert_array_equal(load_mono(tmp_path / "a.wav"), load_mono(tmp_path / "a.ogg"))


@pytest.mark.parametrize("lead_in", [0, 0.25, 2])
def test_open_audio_decodes_a_bitstream_inside_wav_after_a_lead_in(tmp_path, lead_in):
    with av.open(stream_file := io.BytesIO(), "w", "spdif") as container:
        stream = container.add_stream("ac3", 44_100, layout="stereo")
        stream.cctx.bit_rate = 192_000
        samples = np.stack([make_chirp(rate=44_100)] * 2)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate = 44_100
        container.mux(stream.encode(frame) + stream.encode(None))
    header = struct.pack("<HHIIHH", 1, 2, 44_100, 176_400, 4, 16)
    (path := tmp_path / "a.wav").write_bytes(
        make_wav(header, bytes(round(lead_in * 176_400)) + stream_file.getvalue())
    )
    decoded = load_mono(path)[None], RATE
    assert find_clip_offset((make_chirp()[None], RATE), decoded) == pytest.approx(lead_in, abs=0.02)
    assert decoded[0].std() < 0.25


@pytest.mark.parametrize("tag", [b"", make_id3([(b"TIT2", b"\0" + b"x" * 300)])], ids=len)
def test_open_audio_reads_free_format_mp3(tmp_path, tag):
    # At 48 kHz and 128 kbit/s every frame has 384 bytes, so only its header needs to change.
    source = Audio(make_chirp(seconds=1, rate=48_000), 48_000)
    write_clip(source, path := tmp_path / "a.mp3", options=ClipOptions(bitrate=128))
    data = path.read_bytes()
    frames = np.frombuffer(data[len(data) % 384 :], np.uint8).reshape(-1, 384)[1:].copy()
    assert (frames[:, 0] == 0xFF).all()
    frames[:, 2] &= 0x0F
    path.write_bytes(tag + frames.tobytes())
    samples = load_mono(path)
    assert len(samples) / RATE == pytest.approx(1, abs=0.1)
    assert samples.std() == pytest.approx(source.samples.std(), rel=0.1)


def test_open_audio_reads_vorbis_with_repeated_headers(tmp_path):
    path, pages = write_vorbis(tmp_path / "a.ogg", make_chirp()), []
    file = FileSlice(io.BytesIO(path.read_bytes()), 0, path.stat().st_size)
    while page := read_page(file, sum(each.size for each in pages)):
        pages.append(page)
    first, second = pages[:2]
    segment_table = first.header[27:] + second.header[27:]
    header = second.header[:26] + bytes([len(segment_table)]) + segment_table
    pages.insert(2, Page(header, first.payload + second.payload))
    renumbered = (
        Page(header[:18] + struct.pack("<I", index) + header[22:], payload).serialize()
        for index, (header, payload) in enumerate(pages)
    )
    path.write_bytes(b"".join(renumbered))
    with pytest.raises(av.FFmpegError):
        decode_audio(path)
    assert compute_correlation(load_mono(path), make_chirp()) > 0.95

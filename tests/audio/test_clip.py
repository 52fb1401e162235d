import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from audio_measurements import (
    decode_audio,
    find_clip_offset,
    measure_duration,
    measure_integrated_loudness,
    measure_true_peak,
)
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_noise, make_silence, make_tone, write_audio

from earmark import Audio, AudioError, EarmarkError, UsageError
from earmark.audio import ffmpeg_reader
from earmark.audio.clip import ClipOptions, write_clip
from earmark.audio.formats import FORMATS


def make_lowpass_noise(seconds, rate):
    """Noise that survives any codec, and has a single autocorrelation peak."""
    return np.convolve(make_noise(seconds, rate), np.hanning(12) / 4, "same").astype(np.float32)


def encode_clip(source, format, **options):
    time_range = {name: options.pop(name) for name in ("start", "end") if name in options}
    file = io.BytesIO()
    write_clip(source, file, options=ClipOptions(format, **options), **time_range)
    return file.getvalue()


@pytest.fixture(scope="module", params=["wav", "flac", "mp3", "m4a", "opus", "mka", "vorbis"])
def long_file(request, tmp_path_factory):
    path, samples = (
        tmp_path_factory.mktemp("long") / f"a.{request.param}",
        make_lowpass_noise(40, 22_050),
    )
    if request.param == "vorbis":
        path = path.with_suffix(".ogg")
        with soundfile.SoundFile(path, "w", 22_050, 1) as file:
            for block in np.split(samples, 40):
                file.write(block)
    else:
        write_audio(path, samples)
    return path, decode_audio(path)


def test_write_clip_starts_at_the_requested_time(long_file):
    path, full = long_file
    for start in (0, 0.013, 10.5, 17.777, 26.1, 33.333, 39.4):
        clip = decode_audio(encode_clip(path, "wav", start=start, end=start + 0.5))
        assert find_clip_offset(clip, full, near=start) == pytest.approx(start, abs=0.001)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rate", [8_000, 22_050, 37_800, 44_100, 192_000])
def test_write_clip_holds_exactly_the_range_at_any_rate(format, rate):
    samples = make_lowpass_noise(1.5, rate)
    written = encode_clip(Audio(samples, rate), format, start=0.321, end=1.2)
    assert find_clip_offset(decode_audio(written), (samples[None], rate)) == pytest.approx(
        0.321, abs=0.001
    )
    assert measure_duration(written) == pytest.approx(0.879, abs=0.001)


@given(st.integers(1, 6000), st.sampled_from([8_000, 22_050, 48_000]), st.sampled_from([None, 32]))
def test_write_clip_mp3_has_the_exact_length_in_another_decoder(length, rate, bitrate):
    written = encode_clip(Audio(make_noise(1, rate)[:length], rate), "mp3", bitrate=bitrate)
    assert (
        len(soundfile.read(io.BytesIO(written))[0]) == decode_audio(written)[0].shape[1] == length
    )


@pytest.mark.parametrize(
    ("format", "rate", "expected"),
    [
        ("flac", 35_467, 35_467),
        ("flac", 1_536_000, 768_000),
        ("mp3", 35_467, 44_100),
        ("mp3", 96_000, 48_000),
        ("m4a", 96_000, 96_000),
        ("opus", 44_100, 48_000),
    ],
)
def test_write_clip_uses_the_nearest_supported_rate(format, rate, expected):
    assert decode_audio(encode_clip(Audio(make_tone(rate=rate), rate), format))[1] == expected


@pytest.mark.parametrize("codec", ["u8", "s16le", "s24le", "s32le", "f32le", "f64le"])
def test_write_clip_wav_keeps_the_bit_depth_and_samples(tmp_path, codec):
    stereo = np.stack([make_noise(1), make_tone(seconds=1)])
    source = write_audio(tmp_path / "a.wav", stereo, codec=f"pcm_{codec}")
    write_clip(source, tmp_path / "b.wav", start=0.2, end=0.6)
    assert soundfile.info(tmp_path / "b.wav").subtype == soundfile.info(source).subtype
    assert np.array_equal(
        decode_audio(tmp_path / "b.wav")[0], decode_audio(source)[0][:, 4410:13230]
    )


@pytest.mark.parametrize(("codec", "subtype"), [("s16le", "PCM_16"), ("s24le", "PCM_24")])
def test_write_clip_flac_is_lossless(tmp_path, codec, subtype):
    source = write_audio(tmp_path / "a.wav", make_noise(), codec=f"pcm_{codec}")
    write_clip(source, tmp_path / "b.flac")
    assert soundfile.info(tmp_path / "b.flac").subtype == subtype
    assert np.array_equal(decode_audio(tmp_path / "b.flac")[0], decode_audio(source)[0])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "layout", ["2.1", "4.0", "5.1(side)", "6 channels", "7.1.4", "16 channels"]
)
def test_write_clip_drops_no_channel(tmp_path, format, layout):
    channel_count = av.AudioLayout(layout).nb_channels
    bursts = np.kron(np.eye(channel_count), make_tone(60, 0.2))
    written = encode_clip(write_audio(tmp_path / "a.wav", bursts, layout=layout), format)
    samples, _ = decode_audio(written)
    is_padded = (format, channel_count) == ("m4a", 4)
    assert len(samples) == min(channel_count + is_padded, FORMATS[format].max_channels)
    for burst in np.array_split(samples, channel_count, axis=1):
        assert np.abs(burst[:, burst.shape[1] // 3 : -burst.shape[1] // 3]).max() > 0.02


def test_write_clip_downmix_keeps_left_on_the_left(tmp_path):
    surround = np.zeros((6, 11_025))
    surround[4] = make_tone()
    left, right = decode_audio(
        encode_clip(write_audio(tmp_path / "a.wav", surround, layout="5.1"), "mp3")
    )[0]
    assert right.std() < left.std() / 100


def test_write_clip_keeps_or_normalizes_floats_over_full_scale():
    loud = Audio(make_tone() * 50, 22_050)
    assert np.array_equal(decode_audio(encode_clip(loud, "wav"))[0], loud.samples)
    expected = loud.samples / np.abs(loud.samples).max()
    assert np.allclose(decode_audio(encode_clip(loud, "flac"))[0], expected, atol=1e-6)


@pytest.mark.parametrize("format", ["mp3", "m4a", "opus"])
@pytest.mark.parametrize("bitrate", [64, 160])
def test_write_clip_uses_the_requested_bit_rate(format, bitrate):
    stereo = Audio(np.stack([make_noise(3, 44_100), make_noise(3, 44_100, seed=1)]), 44_100)
    kilobits = len(encode_clip(stereo, format, bitrate=bitrate)) / 125
    assert kilobits / 3 == pytest.approx(bitrate, rel=0.2 if format == "opus" else 0.1)


@given(st.floats(0.01, 80), st.floats(0, 30), st.floats(0, 30))
def test_write_clip_fades_match_a_literal_ramp(seconds, fade_in, fade_out):
    length = round(seconds * 4000)
    source = Audio(np.ones((2, length), np.float32), 4000)
    gain = decode_audio(encode_clip(source, "wav", fade_in=fade_in, fade_out=fade_out))[0][0]
    fade_in_samples, fade_out_samples = round(fade_in * 4000), round(fade_out * 4000)
    scale = min(1, length / max(1, fade_in_samples + fade_out_samples))
    fade_in_samples, fade_out_samples = int(fade_in_samples * scale), int(fade_out_samples * scale)
    expected = np.ones(length)
    for index in range(max(fade_in_samples, fade_out_samples)):
        if index < fade_in_samples:
            expected[index] = np.sin(np.pi / 2 * index / fade_in_samples) ** 2
        if index < fade_out_samples:
            expected[-1 - index] = np.sin(np.pi / 2 * index / fade_out_samples) ** 2
    assert np.allclose(gain, expected, atol=1e-6)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("gain", [0.02, 2])
def test_write_clip_reaches_the_loudness_under_the_maximum_peak(format, gain):
    # Transients that would exceed full scale at this loudness, so the limiter must act.
    beat = 0.1 * make_tone(220, 0.5, 44_100) + make_lowpass_noise(0.5, 44_100) * np.geomspace(
        2.5, 1e-12, 22_050
    )
    music = gain * np.tile(beat, (2, 6))
    assert measure_true_peak(music) - measure_integrated_loudness(music, 44_100) > 14
    samples, rate = decode_audio(encode_clip(Audio(music, 44_100), format, loudness=-14))
    assert measure_integrated_loudness(samples, rate) == pytest.approx(-14, abs=0.5)
    assert measure_true_peak(samples) < -1
    assert samples.shape[1] / rate == pytest.approx(3, abs=0.001)


def test_write_clip_limiter_adds_no_delay():
    samples = make_lowpass_noise(2, 44_100)
    clip = decode_audio(encode_clip(Audio(samples, 44_100), "wav", start=0.5, loudness=-9))
    assert find_clip_offset(clip, (samples[None], 44_100)) == pytest.approx(0.5, abs=0.0002)


@pytest.mark.parametrize(
    "samples",
    [
        make_silence(1),
        make_tone()[:5],
        make_tone(seconds=0.1),
        np.tile(make_noise(1, decay=900), 2),
    ],
    ids=len,
)
def test_write_clip_warns_of_an_unreachable_loudness(samples):
    clip = write_clip(Audio(samples, 22_050), io.BytesIO(), options=ClipOptions("wav", loudness=-8))
    assert clip.warnings[0].startswith("loudness not reached")


@pytest.mark.parametrize("format", FORMATS)
def test_write_clip_limits_the_peak_of_an_unmeasurable_clip(format):
    click = Audio(np.sign(make_tone(seconds=0.2)), 22_050)
    assert measure_true_peak(decode_audio(encode_clip(click, format, loudness=-14))[0]) < -1


def test_write_clip_never_overwrites_the_source(tmp_path):
    source = write_audio(tmp_path / "a.wav", make_tone())
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(EarmarkError, match="never overwritten"):
        write_clip(source, tmp_path / "link" / "a.wav", end=0.1)
    assert source.read_bytes() == before


def test_write_clip_failure_leaves_the_existing_file(tmp_path):
    (tmp_path / "b.mp3").write_text("earlier")
    with pytest.raises(AudioError, match="no audio after 9 s"):
        write_clip(Audio(make_tone(), 22_050), tmp_path / "b.mp3", start=9)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "options", "time_range", "message"),
    [
        ("a.ogg", {}, {}, "choose from wav, flac"),
        ("a.mp3", {"format": "wav"}, {}, "name ends in .mp3"),
        ("a.mp3", {"bitrate": 192_000}, {}, "takes 8 to 320"),
        ("a.mp3", {"loudness": 14}, {}, "such as -14"),
        ("a.mp3", {"fade_in": np.nan}, {}, "from 0 to 30"),
        ("a.mp3", {}, {"start": 2, "end": 1}, "start < end"),
    ],
)
def test_write_clip_names_an_invalid_option(tmp_path, name, options, time_range, message):
    with pytest.raises(UsageError, match=message):
        write_clip(
            Audio(make_tone(), 22_050),
            tmp_path / name,
            options=ClipOptions(**options),
            **time_range,
        )


def test_write_clip_uses_bounded_memory(tmp_path):
    source = Audio(np.broadcast_to(np.float32(0.1), (2, 48_000 * 300)), 48_000)
    tracemalloc.start()
    write_clip(source, tmp_path / "a.wav", options=ClipOptions(fade_out=1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "a.wav").stat().st_size / 3


@pytest.mark.parametrize(
    ("format", "rate", "bitrate", "expected"),
    [
        ("mp3", 44_100, 200, 192),
        ("mp3", 22_050, 320, 160),
        ("m4a", 8_000, 128, 48),
        ("opus", 48_000, 510, 256),
    ],
)
def test_write_clip_warns_of_a_changed_bit_rate(format, rate, bitrate, expected):
    source = Audio(make_noise(1, rate), rate)
    (warning,) = write_clip(source, io.BytesIO(), options=ClipOptions(format, bitrate)).warnings
    assert warning.startswith(f"bit rate changed: {expected} kbit/s")
    assert not write_clip(source, io.BytesIO(), options=ClipOptions(format, expected)).warnings


@pytest.mark.parametrize("channel_count", range(1, 9))
def test_write_clip_m4a_is_faststart_with_a_standard_layout(channel_count):
    data = encode_clip(Audio(np.tile(make_tone(seconds=0.2), (channel_count, 1)), 22_050), "m4a")
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(io.BytesIO(data)) as container:
        audio_specific_config = container.streams.audio[0].cctx.extradata
    # Channel configuration 0 would mean a custom program config element.
    assert audio_specific_config[1] >> 3 & 15 == [1, 2, 3, 5, 5, 6, 12, 12][channel_count - 1]


def test_write_clip_flac_keeps_a_custom_channel_layout(tmp_path):
    source = write_audio(tmp_path / "a.wav", [make_tone()] * 3, layout="2.1")
    with av.open(io.BytesIO(encode_clip(source, "flac"))) as container:
        assert next(container.decode(audio=0)).layout.name == "2.1"


def test_write_clip_of_a_lossy_codec_has_16_bits(tmp_path):
    # FFmpeg has no Musepack encoder. Its codec name "mpc8" ends like that of 8-bit PCM.
    context = av.CodecContext.create("mpc8", "r")
    frame = av.AudioFrame("s16p", "stereo", 1)
    assert (
        ffmpeg_reader._get_sample_format(frame, ffmpeg_reader._get_bit_depth(context, frame))
        == "s16le"
    )

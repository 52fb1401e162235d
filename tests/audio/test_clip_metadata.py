import base64
import io
import struct

import av
import numpy as np
import pytest
from audio_measurements import measure_duration
from file_builders import append_chunk, make_chunk, make_id3, parse_chunks, wrap_mp3
from PIL import Image
from synthesis import RATE, make_tone, write_audio
from tinytag import TinyTag

from earmark.audio.clip import write_clip
from earmark.audio.formats import FORMATS

TAGS = {"title": "Ünïcode 曲", "artist": "Someone", "album": "Songs", "date": "2001", "track": "3"}
INVALIDATED_TAGS = {
    "REPLAYGAIN_TRACK_GAIN": "-3.1 dB",
    "R128_TRACK_GAIN": "-512",
    "comment-iTunNORM-eng": "0000",
    "TLEN": "500",
    "CUESHEET": "TRACK 01 AUDIO",
}
RELEASE_FRAMES = [
    (b"TPE1", b"\3Otter\0Badger"),
    (b"TCOM", "\3Zoë".encode()),
    (b"TRCK", b"\0003/12"),
    (b"TPOS", b"\0001/2"),
    (b"TBPM", b"\000120"),
    (b"TSRC", b"\0XX0000100001"),
    (b"USLT", "\3eng\0la la\nlà".encode()),
    (b"COMM", b"\0eng\0Remastered"),
    (b"TXXX", b"\0ITUNESADVISORY\0001"),
    (b"TXXX", b"\0Mood Board\0calm"),
]


def read_ffmpeg_tags(path):
    with av.open(path) as container:
        tags = {**container.metadata, **container.streams.audio[0].metadata}
    return {name.lower(): text for name, text in tags.items()}


def read_covers(path):
    with av.open(path) as container:
        return [bytes(p) for p in container.demux() if p.stream.type == "video" and p.size]


def make_image(image_format, seed=0, size=16):
    pixels = np.random.default_rng(seed).integers(256, size=(size, size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), image_format)
    return file.getvalue()


def write_mp3(path, frames, version=3):
    return wrap_mp3(write_audio(path, make_tone()), make_id3(frames, version))


def make_picture_frame(data, media_type=b"image/png", picture_type=3):
    return b"APIC", b"\0" + media_type + bytes([0, picture_type, 0]) + data


@pytest.mark.parametrize("source_format", FORMATS)
@pytest.mark.parametrize("format", FORMATS)
def test_write_clip_keeps_valid_tags_and_drops_invalidated_ones(tmp_path, source_format, format):
    source = write_audio(tmp_path / f"a.{source_format}", make_tone(), tags=TAGS | INVALIDATED_TAGS)
    assert write_clip(source, tmp_path / f"b.{format}").warnings == ()
    tags = read_ffmpeg_tags(tmp_path / f"b.{format}")
    assert TAGS.items() <= tags.items()
    assert not set(INVALIDATED_TAGS.values()) & set(tags.values())


@pytest.mark.parametrize("format", FORMATS)
def test_write_clip_uses_the_standard_fields_of_each_format(tmp_path, format):
    source, clip = write_mp3(tmp_path / "a.mp3", RELEASE_FRAMES, 4), tmp_path / f"b.{format}"
    write_clip(source, clip)
    write_clip(clip, round_trip := tmp_path / "c.flac")
    for path in (clip, round_trip):
        tags = TinyTag.get(path).as_dict()
        assert "/".join(dict.fromkeys(tags["artist"])) == "Otter/Badger"
        fields = "composer track track_total disc disc_total bpm isrc lyrics comment"
        expected = ["Zoë", "3", "12", "1", "2", "120", "XX0000100001", "la la\nlà", "Remastered"]
        assert [tags[name] for name in fields.split()] == [[value] for value in expected]
        assert tags["rtng" if path.suffix == ".m4a" else "itunesadvisory"] == ["1"]
        assert tags["mood board"] == ["calm"]
    if format == "mp3":
        assert clip.read_bytes().count(b"TXXX") == 2


def test_write_clip_upgrades_id3v22_frames(tmp_path):
    frames = [(b"TCM", b"\0Puffin"), (b"TPA", b"\0001/2"), (b"TT3", b"\0Live")]
    write_clip(write_mp3(tmp_path / "a.mp3", frames, 2), tmp_path / "b.mp3")
    data = (tmp_path / "b.mp3").read_bytes()
    assert [name in data for name in (b"TCOM", b"TPOS", b"TIT3", b"TXXX")] == [1, 1, 1, 0]


def test_write_clip_keeps_the_accents_of_a_latin_1_tag(tmp_path):
    source = write_audio(tmp_path / "a.wav", make_tone(), tags={"artist": "Zo?"})
    source.write_bytes(source.read_bytes().replace(b"Zo?", "Zoë".encode("latin-1"), 1))
    write_clip(source, tmp_path / "b.mp3")
    assert read_ffmpeg_tags(tmp_path / "b.mp3")["artist"] == "Zoë"


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("image_format", "media_type"),
    [("png", b"image/png"), ("jpeg", b"image/jpeg"), ("jpeg", b"image/png"), ("png", b"")],
)
def test_write_clip_keeps_the_front_cover_unchanged(tmp_path, format, image_format, media_type):
    front = make_image(image_format, size=200)  # as PNG, it spans several Ogg pages
    back_frame = make_picture_frame(make_image("png", seed=1), picture_type=4)
    source = write_mp3(tmp_path / "a.mp3", [back_frame, make_picture_frame(front, media_type)])
    write_clip(source, clip := tmp_path / f"b.{format}")
    write_clip(clip, tmp_path / "c.mp3")
    assert read_covers(clip) == read_covers(tmp_path / "c.mp3") == [front]
    assert measure_duration(clip) == pytest.approx(measure_duration(source), abs=0.001)


def test_write_clip_keeps_an_ogg_cover_without_dimensions(tmp_path):
    front = make_image("png")
    block = struct.pack(">II9s5II", 3, 9, b"image/png", 0, 0, 0, 0, 0, len(front)) + front
    tags = {"METADATA_BLOCK_PICTURE": base64.b64encode(block).decode()}
    write_clip(write_audio(tmp_path / "a.opus", make_tone(), tags=tags), tmp_path / "b.mp3")
    assert read_covers(tmp_path / "b.mp3") == [front]


@pytest.mark.parametrize(
    ("format", "frame", "expected"),
    [
        ("m4a", make_picture_frame(make_image("gif")), "the cover art (image/gif)"),
        ("mp3", make_picture_frame(b"not an image"), "the cover art (unknown image type)"),
        ("flac", (b"TXXX", b"\0a=b\0c"), "the tag 'a=b'"),
    ],
    ids=["gif", "unknown image", "invalid name"],
)
def test_write_clip_warns_of_dropped_metadata(tmp_path, format, frame, expected):
    clip = write_clip(write_mp3(tmp_path / "a.mp3", [frame]), tmp_path / f"b.{format}")
    assert clip.warnings == (f"metadata dropped: {format} cannot hold {expected}",)
    assert read_covers(tmp_path / f"b.{format}") == []


def make_smpl(*loops):
    header = struct.pack("<9I", 0, 0, 45351, 57, 0, 0, 0, len(loops), 0)
    return header + b"".join(struct.pack("<6I", 0, 0, *loop, 0, 0) for loop in loops)


def make_cue(*points):
    records = (struct.pack("<II4sIII", i, at, b"data", 0, 0, at) for i, at in points)
    return struct.pack("<I", len(points)) + b"".join(records)


def make_bext(time_reference):
    return (b"Door".ljust(338, b"\0") + struct.pack("<Q", time_reference)).ljust(602, b"\0")


def make_ixml(timestamp):
    name, halves = "TIMESTAMP_SAMPLES_SINCE_MIDNIGHT", divmod(timestamp, 2**32)
    fields = (
        f"<{name}_{s}>{half}</{name}_{s}>" for s, half in zip(("HI", "LO"), halves, strict=True)
    )
    return f"<BWFXML><NOTE>oak</NOTE><SPEED>{''.join(fields)}</SPEED></BWFXML>".encode()


def make_labels(*cue_ids):
    return b"adtl" + b"".join(make_chunk(b"labl", struct.pack("<I", i) + b"hit\0") for i in cue_ids)


@pytest.fixture
def production_wav(tmp_path):
    path = write_audio(tmp_path / "a.wav", make_tone(seconds=3))
    for chunk_id, body in [
        (b"bext", make_bext(2**32 - 5)),
        (b"iXML", make_ixml(2**32 - 5)),
        (b"cue ", make_cue((1, 100), (2, RATE + 7), (3, 2 * RATE + 9))),
        (b"LIST", make_labels(1, 2, 3)),
        (b"smpl", make_smpl((100, RATE + 50), (RATE + 10, RATE + 90))),
        (b"acid", bytes(range(24))),
    ]:
        append_chunk(path, chunk_id, body)
    return path


def test_write_clip_shifts_the_wav_chunks_inside_the_range(production_wav, tmp_path):
    write_clip(production_wav, tmp_path / "b.wav", start=1, end=2)
    data = (tmp_path / "b.wav").read_bytes()
    assert int.from_bytes(data[4:8], "little") == len(data) - 8
    chunks = dict(parse_chunks(data))
    assert chunks[b"bext"] == make_bext(2**32 - 5 + RATE)
    assert chunks[b"iXML"] == make_ixml(2**32 - 5 + RATE)
    assert (chunks[b"cue "], chunks[b"LIST"]) == (make_cue((2, 7)), make_labels(2))
    assert chunks[b"smpl"] == make_smpl((10, 90))
    assert b"acid" not in chunks


def test_write_clip_of_a_whole_wav_keeps_every_production_chunk(production_wav, tmp_path):
    write_clip(production_wav, tmp_path / "b.wav", end=3.25)
    source_chunks = set(parse_chunks(production_wav.read_bytes())[-7:])
    assert source_chunks <= set(parse_chunks((tmp_path / "b.wav").read_bytes()))


def test_write_clip_replaces_and_removes_the_given_tags(tmp_path):
    source = write_audio(tmp_path / "a.flac", make_tone(), tags=TAGS)
    write_clip(source, tmp_path / "b.mp3", tags={"TITLE": "Two", "track": "2/9", "Album": ""})
    expected = {"title": "Two", "artist": "Someone", "date": "2001", "track": "2/9"}
    tags = read_ffmpeg_tags(tmp_path / "b.mp3")
    assert {name: tags[name] for name in TAGS if name in tags} == expected

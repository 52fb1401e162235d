# ruff: noqa: E501
import struct

import pytest
from file_builders import append_chunk, make_apev2, make_chunk, make_id3, make_id3v1, wrap_mp3
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_tone, write_audio

from earmark.audio.decoder import open_audio
from earmark.audio.loop_metadata import LoopMetadata
from earmark.audio.tag_reader import MAX_SEARCH_TEXT_LENGTH, read_tags

IXML = """<?xml version="1.0" encoding="UTF-8"?>
<BWFXML><IXML_VERSION>2.10</IXML_VERSION><PROJECT>Harbour</PROJECT><NOTE>gulls &amp; rope</NOTE>
<SPEED><MASTER_SPEED>25/1</MASTER_SPEED></SPEED>
<USER><CATID>BOATWash</CATID><CATEGORY>BOATS</CATEGORY></USER></BWFXML>"""


def load_tags(path):
    with open_audio(path) as reader:
        return read_tags(reader)


@pytest.fixture
def wav_path(tmp_path):
    return write_audio(tmp_path / "a.wav", make_tone(seconds=0.1))


@pytest.fixture
def mp3_path(tmp_path):
    return write_audio(tmp_path / "a.mp3", make_tone())


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".opus", ".mka"])
def test_read_tags_describes_by_title_and_searches_all_fields(tmp_path, suffix):
    fields = {"title": "Tür", "genre": "Foley"}
    tags = load_tags(write_audio(tmp_path / f"a{suffix}", make_tone(), tags=fields))
    assert tags.description == "Tür"
    assert sorted(tags.search_text.split()) == ["Foley", "Tür"]


def test_read_tags_is_empty_without_tags(wav_path):
    assert load_tags(wav_path) == ("", "", None, None, LoopMetadata())


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (make_id3([(b"TPE1", b"\3Otter\0Badger"), (b"TCON", b"\3Folk\0Techno")], 4), b"", "Otter Badger Folk Techno"),
        (make_id3([(b"TT2", b"\0Anchor"), (b"TCM", b"\0Puffin")], 2), b"", "Anchor Puffin"),
        (make_id3([(b"TCON", b"\0House")]), make_id3v1(b"Lantern"), "House Lantern"),
        (make_id3([(b"TIT2", b"\0caf\xe9")]), b"", "café"),
        (b"", make_id3v1("Mühle".encode("latin-1")), "Mühle"),
        (b"", make_id3v1("Mühle".encode()), "Mühle"),
        (b"", make_apev2({b"Artist": b"Puffin\0Tern"}), "Puffin Tern"),
        (b"", make_apev2({b"Artist": b"Puffin"}) + make_id3v1(b"Lantern"), "Puffin Lantern"),
        (make_id3([(b"TPE1", b"\0Otter")]), make_apev2({b"Artist": b"Puffin"}), "Otter Puffin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_read_tags_reads_every_tag_of_an_mp3(mp3_path, before, after, expected):
    search_text = load_tags(wrap_mp3(mp3_path, before, after)).search_text
    assert sorted(search_text.split()) == sorted(expected.split())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_read_tags_decodes_riff_text(wav_path, encoding):
    text = "Cœur de café"
    append_chunk(wav_path, b"LIST", b"INFO" + make_chunk(b"IART", text.encode(encoding) + b"\0"))
    append_chunk(wav_path, b"bext", text.upper().encode(encoding).ljust(602, b"\0"))
    assert load_tags(wav_path)[:2] == (text.upper(), f"{text.upper()} {text}")


def test_read_tags_prefers_the_bwf_description_to_a_comment(tmp_path):
    path = write_audio(tmp_path / "a.wav", make_tone(), tags={"comment": "take two"})
    append_chunk(path, b"bext", b"Heavy door slam".ljust(602, b"\0"))
    assert load_tags(path).description == "Heavy door slam"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (b"sSCENE=12A\r\nsNOTE=rain on tin\r\n", ("rain on tin", "rain on tin 12A")),
        (b"SPEED=25.000ND\r\nTAKE=001\r\nUBITS=00000000\r\nNOTE=\r\n", ("", "001")),
        (b"zSPEED=25.000ND\rzNOTE=gate\r", ("gate", "gate")),
        (b"Wind in reeds\r\nTAKE=4\r\n", ("Wind in reeds", "Wind in reeds 4")),
    ],
)
def test_read_tags_splits_field_recorder_lines(wav_path, lines, expected):
    assert load_tags(append_chunk(wav_path, b"bext", lines.ljust(602, b"\0")))[:2] == expected


@pytest.mark.parametrize(
    ("comment", "is_description"),
    [("Processed by SoX", False), ("Created with FL Studio 21", False), ("Made with a saw", True)],
)
def test_read_tags_ignores_software_signatures(tmp_path, comment, is_description):
    tags = load_tags(write_audio(tmp_path / "a.flac", make_tone(), tags={"comment": comment}))
    assert tags[:2] == ((comment, comment) if is_description else ("", ""))


@pytest.mark.parametrize(
    "document",
    [
        IXML,
        IXML + "\0stale</NOTE></BWFXML>",
        IXML.replace("&amp;", "&"),
        IXML.replace("gulls &amp; rope", "<![CDATA[gulls & rope]]>"),
        IXML.removesuffix("</CATEGORY></USER></BWFXML>"),
    ],
    ids=["valid", "stale bytes", "bare ampersand", "cdata", "unterminated"],
)
def test_read_tags_reads_ixml_notes_and_ucs_fields(wav_path, document):
    tags = load_tags(append_chunk(wav_path, b"iXML", document.encode()))
    assert tags[:2] == ("gulls & rope", "gulls & rope Harbour BOATWash BOATS")


@given(
    st.sampled_from([b"bext", b"iXML", b"LIST", b"id3 ", b"acid", b"smpl", b"inst"]),
    st.sampled_from(
        [b"", b"INFO", b"INFOINAM\3\0\0\0\xff\xfe", b"ID3\3\0\0\0\0\0\x20", b"\xff\xfe"]
    ),
    st.binary(max_size=60),
)
def test_read_tags_survives_malformed_chunks(tmp_path_factory, chunk_id, prefix, body):
    path = write_audio(
        tmp_path_factory.mktemp("tags") / "a.wav", make_tone(), tags={"artist": "Tern"}
    )
    assert b"Tern" in load_tags(append_chunk(path, chunk_id, prefix + body)).search_text.encode()


def test_read_tags_truncates_huge_tags(tmp_path):
    path = write_audio(tmp_path / "a.flac", make_tone(), tags={"comment": "la " * 50_000})
    assert len(load_tags(path).search_text) == MAX_SEARCH_TEXT_LENGTH


@pytest.mark.parametrize(
    ("suffix", "fields"),
    [("mp3", {"TBPM": "123.5", "TKEY": "F#m"}), ("flac", {"BPM": "123,5", "KEY": "F#m"})],
)
def test_read_tags_returns_tempo_and_key(tmp_path, suffix, fields):
    tags = load_tags(write_audio(tmp_path / f"a.{suffix}", make_tone(), tags=fields))
    assert (tags.bpm, tags.key) == (123.5, "F#m")


@pytest.mark.parametrize(
    ("chunk_id", "body", "expected"),
    [
        (b"acid", struct.pack("<IHHfIHHf", 2, 57, 0, 0, 8, 4, 4, 96), LoopMetadata(96, 8, False, 57)),
        (b"acid", struct.pack("<IHHfIHHf", 1, 60, 0, 0, 8, 4, 4, 120), LoopMetadata(is_one_shot=True)),
        (b"smpl", struct.pack("<9I", 0, 0, 0, 48, 2**31, 0, 0, 0, 0), LoopMetadata(root_note=48.5, has_loop_points=False)),
    ],
)  # fmt: skip
def test_read_tags_parses_loop_chunks(wav_path, chunk_id, body, expected):
    assert load_tags(append_chunk(wav_path, chunk_id, body)).loop == expected

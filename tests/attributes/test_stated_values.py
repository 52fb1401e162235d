from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import Attributes
from earmark.attributes.stated_values import (
    StatedValues,
    apply_stated_values,
    get_chunk_values,
    parse_file_name,
)
from earmark.music_theory import parse_key

RECORDING = Attributes(16 * 60 / 124, 44_100, 2, 16, "flac", -1.0, -14.0, "recording")
LOOP = replace(RECORDING, kind="loop", bpm=62.0, key="A major")
HIT = replace(RECORDING, kind="one-shot", duration=0.7)
NOTE = replace(HIT, root_note="C4", root_cents=-40)


@pytest.mark.parametrize(
    ("estimated", "name", "expected"),
    [
        (LOOP, "Bass_F#m_124bpm.wav", {"bpm": 124, "key": "F# minor"}),
        (LOOP, "bass 124 BPM f# minor.wav", {"bpm": 124, "key": "F# minor"}),
        (LOOP, "BPM124_Gb_Harmonic_Minor.wav", {"bpm": 124, "key": "F# minor"}),
        (LOOP, "124-funky.wav", {"bpm": 124}),
        (LOOP, "11A - Artist - Title.mp3", {"key": "F# minor"}),
        (LOOP, "Keys_Amin_123.5bpm.aif", {"bpm": 123.5, "key": "A minor"}),
        (RECORDING, "Pad_Em_124bpm.wav", {"kind": "loop", "bpm": 124, "key": "E minor"}),
        (RECORDING, "RainLoop03.wav", {"kind": "loop"}),
        (RECORDING, "impact one-shot.wav", {"kind": "one-shot"}),
        (HIT, "808_F#1.wav", {"root_note": "F#1", "root_cents": 0}),
        (
            replace(NOTE, root_note="B3", root_cents=45),
            "Cello_C4.wav",
            {"root_note": "C4", "root_cents": -55},
        ),
    ],
)
def test_apply_stated_values_prefers_the_name(estimated, name, expected):
    actual = apply_stated_values(estimated, parse_file_name(name))
    assert replace(actual, sources={}) == replace(estimated, **expected)
    assert actual.sources == {field: "name" for field in expected if field != "root_cents"}


@pytest.mark.parametrize(
    ("estimated", "name"),
    [
        (LOOP, "Bass_Bbmaj_100bpm.wav"),
        (LOOP, "take 101.wav"),
        (LOOP, "oneshots demo.wav"),
        (NOTE, "Piano_C3.wav"),
        (NOTE, "Piano_F#4.wav"),
        (HIT, "door_B2.wav"),
        (RECORDING, "I Am Here, scene 8A take 124.wav"),
        (RECORDING, "sloop 9999bpm drama minor.wav"),
        (replace(LOOP, kind="track", duration=200.0), "Strange Loop.mp3"),
    ],
)
def test_apply_stated_values_ignores_contradicted_and_accidental_matches(estimated, name):
    assert apply_stated_values(estimated, parse_file_name(name)) == estimated


def test_apply_stated_values_ignores_chunk_defaults():
    defaults = get_chunk_values(is_one_shot=False, bpm=120, pitch=60)
    assert apply_stated_values(HIT, defaults) == HIT
    assert apply_stated_values(NOTE, defaults).sources == {"root_note": "chunk"}


def test_apply_stated_values_keeps_an_earlier_source():
    tagged = apply_stated_values(LOOP, StatedValues("tag", key=parse_key("D")))
    actual = apply_stated_values(tagged, parse_file_name("Bass_F#m_124bpm.wav"))
    assert (actual.key, actual.sources) == ("D major", {"key": "tag", "bpm": "name"})


@given(
    st.lists(st.sampled_from([*"ABCGb#♭sm_ .,-0189\u017f\u0663", "bpm", "minor", "flat"])).map(
        "".join
    )
)
def test_parse_file_name_accepts_any_name(name):
    assert apply_stated_values(HIT, parse_file_name(name)).duration == HIT.duration

import pytest

from earmark.music_theory import Key, convert_hz_to_midi, format_note, parse_key, parse_note

ALL_KEYS = [Key(tonic, is_minor) for tonic in range(12) for is_minor in (False, True)]


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        ("A minor", ["A minor", "Am", "a min", "AMINOR", "8A", "08a", "1m", " A:min "]),
        ("A major", ["A", "AM", "A maj", "11B", "4d"]),
        ("F# minor", ["F#m", "Gb minor", "F♯m", "F sharp minor", "11A"]),
        ("Bb major", ["Bb", "bb", "A# major", "B-flat major", "6B"]),
        ("Bb minor", ["Bbm", "bbm", "3A"]),
        ("B major", ["B", "Cb", "1B"]),
        ("G# minor", ["Abm", "1A"]),
    ],
)
def test_parse_key_accepts_names_and_codes(expected, texts):
    assert {parse_key(text).name for text in texts} == {expected}


@pytest.mark.parametrize("text", ["", "H minor", "13A", "0B", "A dorian", "o", "Amm"])
def test_parse_key_rejects_other_text(text):
    assert parse_key(text) is None


def test_key_name_round_trips():
    assert [parse_key(key.name) for key in ALL_KEYS] == ALL_KEYS


@pytest.mark.parametrize("number", range(1, 13))
def test_list_compatible_keys_matches_camelot_neighbours(number):
    for letter, other in ("AB", "BA"):
        codes = [f"{number}{other}", *(f"{(number + d - 1) % 12 + 1}{letter}" for d in (-1, 0, 1))]
        key = parse_key(f"{number}{letter}")
        assert set(key.list_compatible_keys()) == set(map(parse_key, codes))
        assert [key.count_fifths_to(parse_key(code)) for code in codes] == [0, 1, 0, 1]


def test_parse_note_uses_scientific_pitch_notation():
    texts = ("A4", "c4", "Bb3", "B#3", "C-1", "H2", "C44")
    assert [parse_note(text) for text in texts] == [[69], [60], [58], [60], [0], [], []]
    assert parse_note("Db") == list(range(1, 128, 12))
    assert [parse_note(format_note(note)) for note in range(128)] == [[n] for n in range(128)]
    assert convert_hz_to_midi(220) == 57

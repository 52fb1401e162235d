"""Search by text with no model: sound, names and tags, and unknown words."""

import numpy as np
import pytest
from synthesis import make_noise, make_silence, make_tone, write_audio

from earmark import Library, UsageError
from earmark.library.retrieval import candidates

BEEPS = np.tile(np.r_[make_tone(1000, 0.2), make_silence(0.2)], 6)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    for index in range(3):
        write_audio(directory / f"00{index}.wav", make_noise(2 + index, seed=index))
    write_audio(directory / "003.wav", np.r_[make_noise(3), make_silence(20), BEEPS])
    write_audio(directory / "Trumpets_A.wav", make_noise(0.3, decay=9))
    write_audio(directory / "Zorblax 2.wav", make_tone(220, 1, decay=3))
    return directory


@pytest.fixture(scope="module")
def library(audio, tmp_path_factory):
    with Library(tmp_path_factory.mktemp("library"), jobs=1) as library:
        library.index(audio)
        yield library


def test_search_by_text_locates_a_sound_in_a_long_file(library):
    hit = library.search(text="beep")[0]
    assert (hit.path.name, hit.start) == ("003.wav", pytest.approx(23, abs=0.2))
    assert hit.factors["text"] == hit.score


def test_search_by_text_says_that_nothing_is_close(library, earmark_cli):
    arguments = ("search", "--text", "dog bark", "--library", library.folder)
    [result] = earmark_cli(*arguments, "--json").records
    assert (result["query"], len(result["hits"]), result["nothing_close"]) == ("dog bark", 6, True)
    assert "Nothing in the library is close to dog bark" in earmark_cli(*arguments).stderr


@pytest.mark.parametrize("max_exhaustive_events", [0, 2500])
@pytest.mark.parametrize("text", ["trumpet", "The sound of a -trumpet*."])
def test_search_by_text_counts_names(library, text, max_exhaustive_events, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_EVENTS", max_exhaustive_events)
    with Library(library.folder) as reopened:
        hits = reopened.search(text=text)
    assert [hit.path.stem for hit in hits if "name" in hit.factors] == ["Trumpets_A"]
    assert (hits[0].path.stem, hits[0].verdict) == ("Trumpets_A", "related")
    assert len({hit.path for hit in hits}) == len(hits) == 6
    assert [hit.relevance for hit in hits] == sorted((hit.relevance for hit in hits), reverse=True)


def test_search_by_text_keeps_named_files_within_the_filter(library):
    assert [hit.path.stem for hit in library.search(text="trumpet", match="zorblax")] == [
        "Zorblax 2"
    ]


def test_search_by_text_counts_as_much_as_the_examples(library, audio):
    by_text, by_example, by_both = (
        library.search(query, text=text, name="001")[0]
        for query, text in [(None, "hiss"), (audio / "000.wav", None), (audio / "000.wav", "hiss")]
    )
    assert by_both.score == pytest.approx((by_text.score + by_example.score) / 2)
    assert by_both.factors["text"] == by_text.score
    assert by_both.factors["acoustic"] == by_example.factors["acoustic"]


def test_search_by_text_takes_negative_examples(library, audio):
    assert library.search(text="white noise")[0].path.stem.startswith("00")
    [before], [after] = (
        library.search(text="white noise", name="001", unlike=unlike)
        for unlike in ([], [audio / "000.wav"])
    )
    assert after.relevance < before.relevance


def test_search_by_text_names_unknown_words(library, caplog):
    expected = [hit.path for hit in library.search(text="beep")]
    assert [hit.path for hit in library.search(text="qwxz beep")] == expected
    assert "does not have 'qwxz'" in caplog.text
    assert "--model clap" in caplog.text
    assert [hit.path.stem for hit in library.search(text="zorblax")] == ["Zorblax 2"]
    with pytest.raises(UsageError, match=r"does not have 'qwxz'.*--model clap"):
        library.search(text="qwxz")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " "}, "text is empty"),
        ({"text": "!?"}, "nothing is left to search for"),
        ({"text": "rain " * 201}, "limit is 1000"),
        ({"text": "rain", "method": "kl"}, "method='kl'"),
    ],
)
def test_search_by_text_rejects_invalid_requests(library, options, message):
    with pytest.raises(UsageError, match=message):
        library.search(**options)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["dog bark"], "--text 'dog bark'"),
        (["dog", "bark"], "--text 'dog bark'"),
        (["a.wav"], None),
    ],
)
def test_search_command_suggests_text_for_words(library, earmark_cli, arguments, hint):
    result = earmark_cli("search", *arguments, "--library", library.folder)
    assert result.returncode == 1
    assert (hint in result.stderr) if hint else ("--text" not in result.stderr)

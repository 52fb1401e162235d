from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.library.storage.database import Database
from earmark.library.storage.keywords import parse_keyword_query, tokenize_text


@pytest.fixture(scope="module")
def is_match():
    with closing(Database(Path("no such library"), create=False)) as database:

        def match_text(query, text):
            sql = "INSERT OR REPLACE INTO keywords (rowid, name) VALUES (1, ?)"
            database.execute(sql, tokenize_text(text))
            expression = parse_keyword_query(query).included
            return bool(database.fetch_value("SELECT count(*) FROM keywords(?)", expression))

        yield match_text


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("slams", "door slamming"),
        ("key*", "keyboard"),
        ("runn*", "running"),
        ("happy*", "Happy"),
        ("hi-hat", "hihat_closed01"),
        ("hat", "hihat_closed01"),
        ("hihat", "Hi-Hat 3"),
        ("hihats", "HiHat"),
        ("bass drum", "bassdrum01"),
        ("bassdrum", "bassdrum01"),
        ("door", "doorknob"),
        ("tea pot", "teapot2"),
        ("F#", "Bass_F#"),
        ("f#", "Bass_F♯m_124"),
        ("F#3", "pianoF#3"),
        ("take 3", "take#3"),
        ("muhle", "Mühle"),
        ("sjofugl", "Sjøfugl"),
        ("lodz", "Łódź"),
        ("strasse", "Straße"),
        ("coeur", "cœur"),
        ("елка", "Ёлка"),
        ("βροχη", "Βροχή"),
        ("소리", "빗소리가"),
        ("雷", "雷の音"),
        ("दिल", "मेरा दिल"),
    ],
)
def test_keyword_query_matches(is_match, query, text):
    assert is_match(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("F#", "Bass_F"),
        ("F", "Bass_F#"),
        ("दाल", "दिल"),
        ("rain", "train"),
        ("hat", "chat"),
        ("bass", "bassoon"),
        ("wind", "window"),
        ("소리", "리소"),
        ("key*", "keith"),
    ],
)
def test_keyword_query_does_not_match(is_match, query, text):
    assert not is_match(query, text)


@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"]), max_size=30))
def test_keyword_query_finds_any_text_by_itself(is_match, text):
    text = f"sound {text}".replace("-", " ").replace("*", " ")
    assert is_match(text, text)


def test_search_excludes_words_and_reports_the_total(write_sound, library, earmark_cli):
    for name in ("hihat_closed.wav", "hihat_open.wav", "hi-hat half open.wav", "kick.wav"):
        library.index(write_sound(f"kit/{name}"))

    def find_names(match, query=None):
        return {hit.path.stem for hit in library.search(query, match=match)}

    open_hats = {"hihat_open", "hi-hat half open"}
    assert find_names("hihat -closed") == open_hats
    assert find_names("hihat -closed", write_sound("query.wav")) == open_hats
    assert find_names("-hi-hat") == {"kick"}
    command = ["search", "--match", "hat", "--top", 1, "--library", library.folder]
    assert earmark_cli(*command, "--json").records[0]["total"] == 3
    assert "hat (1 of 3)" in earmark_cli(*command).stdout

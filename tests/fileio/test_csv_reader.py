import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.fileio import csv_reader
from earmark.fileio.csv_reader import CsvError, read_csv
from earmark.fileio.csv_writer import write_csv_rows


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    table = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_content(content, required=("path", "start"), optional=("group",)):
        table.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_csv(table, required=required, optional=optional)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        "path,start\né.wav,83.5\nb.wav,2\n",
        "\ufeffpath,start\r\né.wav,83.5\r\nb.wav,2",
        "path,start\ré.wav,83.5\rb.wav,2\r",
        "path;start\né.wav;83,5\nb.wav;2\n",
        "sep=;\npath;start\né.wav;1:23,5\nb.wav;0:02\n",
        "path\tstart\né.wav\t0:01:23.5\nb.wav\t2 s\n",
        '"path", "start"\n"é.wav", "83,5"\n b.wav , 2E+00\n',
        ",Start (s),note,PATH\n,83.5,x,é.wav\n,2,,b.wav,,\n",
        'My "best songs; 2026,\n,\n\nPath,Start\n\né.wav,83.5\n,\nb.wav,2\n,\n',
        "path,start\né.wav,83.5\npath,start\nb.wav,2\n",
    ],
)
def test_read_csv_ignores_how_the_file_was_saved(read_content, content):
    rows = [(row.get_path().name, row.get_seconds("start")) for row in read_content(content)]
    assert rows == [("é.wav", 83.5), ("b.wav", 2)]


@given(
    st.lists(st.text(st.sampled_from("ab,;\t|\"'\n\r =#é\u2028"), max_size=8), min_size=1),
    st.sampled_from(",;\t"),
)
def test_read_csv_round_trips_any_text(read_content, names, delimiter):
    names, text = [f"<{name}>" for name in names], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["path", "start"], *([n, 1] for n in names)])
    assert [row.get_text("path") for row in read_content(text.getvalue())] == names


def test_read_csv_keeps_commas_in_a_single_column(read_content):
    rows = read_content('path\nYes, no.mp3\n"a; b.mp3"\n', required=["path"])
    assert [row.get_text("path") for row in rows] == ["Yes, no.mp3", "a; b.mp3"]


def test_get_seconds_infers_the_decimal_mark(read_content):
    assert read_content("path,start\na,1.250\n")[0].get_seconds("start") == 1.25
    assert read_content("path;start\na;1,250\n")[0].get_seconds("start") == 1.25
    assert read_content('path,start\na,"1,250"\nb,"2,5"\n')[0].get_seconds("start") == 1.25


def test_get_path_accepts_other_separators_and_normalization(read_content):
    (row,) = read_content("path,start\nkit\\e\u0301.wav,1\n")
    file = row.table.parent / "kit" / "é.wav"
    file.parent.mkdir()
    file.touch()
    assert row.get_path().samefile(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: no column is named path or start"),
        ("Title\npath,begin\na,1\n", "line 2: no column is named start"),
        ("path,start\n,\n", "line 1: there are no rows"),
        ("path,start,Start\na,1,2\n", "line 1: two columns are named start"),
        ("path,start,groups\na,1,2\n", "line 1: the column 'groups' looks like group"),
        ("path,start\na,1\n\nb,2,5\n", "line 4: it has more cells than the header"),
        ('path,start\n"a\nb",1\nc\n', "line 4: the start is missing"),
        ('path,start\n"a,1\nb,2\n', "line 2: check its quotation marks"),
        ("path,start\na\0,1\n", "line 2: it holds a NUL"),
        ('path,start\na,"1,250"\n', "line 2: .* thousands or decimals"),
        ("path;start\na;2,5\nb;1.250\n", "line 3: .* thousands or decimals"),
        ("path,start\na,1\né,2\n".encode("cp1252"), 'line 3: .* "CSV UTF-8"'),
        ("path,start\na,1\n".encode("utf-16"), 'line 1: .* "CSV UTF-8"'),
        *(
            (f"path,start\na,{time}\n", "line 2: the start is .*; write a time as")
            for time in ("nan", "inf", "-1", "1:75", "1:5", "1:61:00", "1e999", "1.2.3", ".", "1_0")
        ),
    ],
)
def test_read_csv_errors_name_the_line_and_cause(read_content, content, message):
    with pytest.raises(CsvError, match=rf"table\.csv, {message}"):
        [row.get_seconds("start") for row in read_content(content)]


def test_read_csv_rejects_a_missing_or_oversized_file(read_content, tmp_path, monkeypatch):
    with pytest.raises(CsvError, match=r"absent\.csv: no such file"):
        read_csv(tmp_path / "absent.csv", required=["path"])
    monkeypatch.setattr(csv_reader, "MAX_MEGABYTES", 1)
    with pytest.raises(CsvError, match="limit of 1 MB"):
        read_content("path,start\n" + "a,1\n" * 300_000)


def test_read_csv_undoes_the_formula_escaping_of_write_csv_rows(read_content):
    names, file = ["-A1", "=1+1", "'=quoted", "'tis", "@home"], io.BytesIO()
    write_csv_rows(file, ["path", "start"], [[name, 1] for name in names])
    assert b"\n'-A1,1" in file.getvalue()
    assert [row.get_text("path") for row in read_content(file.getvalue())] == names

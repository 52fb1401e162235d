import io
import zipfile
from contextlib import closing

import pytest
from synthesis import make_noise, make_tone, write_audio

from earmark.library.storage.categories import insert_categories
from earmark.library.storage.database import Database
from earmark.similarity.semantic.taxonomy import FileCategories, create_category
from earmark.web import app_state


def list_names(server, **request):
    return [file["name"] for file in server.post_json("browse", **request)["files"]]


def get_positions(server):
    server.post("/api/work/map")
    server.wait_for_tasks()
    points = server.post_json("map")
    assert points["pending"] == 0
    return dict(zip(points["ids"], zip(points["x"], points["y"], strict=True), strict=True))


@pytest.fixture
def directory(tmp_path):
    write_audio(tmp_path / "sounds" / "a" / "take.wav", make_tone(220))
    return write_audio(tmp_path / "sounds" / "take.wav", make_tone(440)).parent


def test_browse_sorts_and_pages(server):
    names = list_names(server)
    assert (len(names), names) == (12, sorted(names))
    assert list_names(server, offset=3, limit=2) == names[3:5]
    assert list_names(server, sort="duration", descending=True, limit=2) == [
        "night.wv",
        "song.flac",
    ]
    assert server.post_json("browse", match="hiss", limit=1)["total"] == 4


def test_browse_sorts_notes_by_pitch_with_missing_values_last(server):
    tones = [f"tone {hz}.wav" for hz in (220, 330, 440, 660)]
    assert list_names(server, sort="note", max_duration=2)[:4] == tones
    assert list_names(server, sort="note", max_duration=2, descending=True)[:4] == tones[::-1]


def test_facets_count_what_their_filters_select(server):
    facets = server.post_json("facets")
    assert {"kind", "note", "bpm", "key"} <= {name for name in facets if facets[name]}
    for name, values in facets.items():
        for value in values:
            condition = {"category" if name == "group" else name: value["value"]}
            assert server.post_json("browse", **condition)["total"] == value["count"], condition
    filtered = server.post_json("facets", note="A4")
    assert filtered["note"] == facets["note"]
    assert filtered["kind"] == [{"value": "one-shot", "count": 1}]


def test_facets_and_map_use_stored_categories(start_server, directory):
    server = start_server(directory)
    categories = {
        1: (create_category("dog", 0.9), create_category("cat", 0.1)),
        2: (create_category("animals", 0.8),),
    }
    with closing(Database(server.state.library.folder)) as database, database.write_transaction():
        records = {id: FileCategories("clap", values) for id, values in categories.items()}
        insert_categories(database, records)
    facets = server.post_json("facets", category="dog")
    assert facets["group"] == [{"value": "animals", "count": 2}]
    assert facets["category"] == [{"value": "dog", "count": 1}]
    totals = [server.post_json("browse", category=name)["total"] for name in ("animals", "dog")]
    assert totals == [2, 1]
    get_positions(server)
    points = server.post_json("map")
    assert [points["categories"][index] for index in points["category_indices"]] == ["animals"] * 2


def test_directories_form_a_tree_with_recursive_counts(server, sounds):
    [root] = server.get("/api/directories").json()
    assert (root["path"], root["files"], root["has_children"]) == (str(sounds), 12, True)
    children = server.get("/api/directories", params={"parent": root["path"]}).json()
    counts = [(child["name"], child["files"], child["has_children"]) for child in children]
    assert counts == [
        ("field", 1, False),
        ("noises", 4, False),
        ("odd", 2, False),
        ("tones", 4, False),
    ]


def test_directories_added_during_a_scan_are_all_scanned(start_server, directory):
    server, other = start_server(), write_audio(directory.with_name("b") / "x.wav", make_noise())
    for path in (directory, other.parent):
        server.post_json("directories", path=str(path))
    assert server.wait_for_tasks()["scan"]["phase"] == "done"
    assert list_names(server) == ["take.wav", "take.wav", "x.wav"]
    assert server.delete("/api/directories", params={"path": "/"}).status_code == 404
    server.delete("/api/directories", params={"path": str(directory)}).raise_for_status()
    server.wait_for_tasks()
    assert list_names(server) == ["x.wav"]
    assert server.post("/api/directories", json={"path": "sounds"}).status_code == 400


def test_directories_cannot_be_edited_beyond_loopback(start_server, directory):
    server, path = start_server(directory, host="0.0.0.0"), str(directory)
    responses = [
        server.post("/api/directories", json={"path": path}),
        server.delete("/api/directories", params={"path": path}),
        server.get("/api/path-completions", params={"prefix": path}),
    ]
    assert [response.status_code for response in responses] == [403, 403, 403]
    assert not server.get("/api/abilities").json()["edits_directories"]


def test_map_keeps_positions_when_files_are_added(start_server, tmp_path):
    directory = tmp_path / "sounds"
    for index in range(3):
        write_audio(directory / f"tone {index}.wav", make_tone(300 + 20 * index))
        write_audio(directory / f"noise {index}.wav", make_noise(seed=index, decay=5))
    server = start_server(directory)
    assert server.post_json("map")["pending"] == 6
    before = get_positions(server)
    write_audio(directory / "new.wav", make_tone(301))
    server.state.library.index()
    after = get_positions(server)
    new = complex(*after.pop(int(server.find_id("new"))))
    assert after == before
    assert min(before, key=lambda id: abs(complex(*before[id]) - new)) == int(
        server.find_id("tone 0")
    )
    assert len(server.post_json("map", match="noise")["ids"]) == 3


def test_collections_survive_a_move_and_export_in_each_format(start_server, directory):
    server, name = start_server(directory), "Scene 1/2"
    ids = [hit["id"] for hit in server.search_hits(name="take")]
    server.post_json("collections/add", name=name, ids=ids)
    server.post_json("collections/add", name="favorites", ids=ids[:1])
    collections = server.get("/api/collections", params={"id": ids[1]}).json()
    assert [tuple(item.values()) for item in collections] == [
        ("favorites", 1, False),
        (name, 2, True),
    ]

    def export_collection(format):
        return server.get("/api/collections/export", params={"name": name, "format": format})

    (directory / "a").rename(directory / "b")
    assert "1 of the 2 files" in export_collection("zip").json()["error"]
    server.state.library.index()
    paths = [directory / "take.wav", directory / "b" / "take.wav"]
    with zipfile.ZipFile(io.BytesIO(export_collection("zip").content)) as archive:
        assert archive.namelist() == ["1 take.wav", "2 take.wav"]
        assert {*map(archive.read, archive.namelist())} == {path.read_bytes() for path in paths}
    for format in ("m3u8", "csv"):
        assert [str(path) in export_collection(format).text for path in paths] == [True, True]
    assert server.get(f"/api/sounds/{ids[0]}").json()["favorite"]


def test_sound_has_current_duration_after_edit(start_server, directory):
    server = start_server(directory / "a")
    write_audio(directory / "a" / "take.wav", make_tone(seconds=2))
    [hit] = server.search_hits(name="take")
    for sound in (hit, server.get(f"/api/sounds/{hit['id']}").json()):
        assert (sound["modified"], sound["duration"]) == (True, 2)


def test_model_download_reports_failure_and_leaves_library_usable(
    start_server, directory, monkeypatch
):
    monkeypatch.setattr(app_state, "CLAP_ALIAS", str(directory / "no model"))
    server = start_server(directory)
    server.post("/api/work/download")
    download = server.wait_for_tasks()["download"]
    assert download["phase"] == "failed"
    assert "no model" in download["error"]
    assert server.get("/api/library").json()["model"] is None
    assert len(list_names(server)) == 2

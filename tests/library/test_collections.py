import shutil

import pytest
from synthesis import write_audio

import earmark
from earmark.errors import NotFoundError


def list_members(library, name):
    return {hit.path.name: hit.id for hit in library.search(collection=name)}


def get_ids(library):
    return {hit.path: hit.id for hit in library.search(name="*", top=99)}


def test_file_id_survives_a_rename_and_a_move(drive, library):
    ids = get_ids(library)
    library.add_to_collection("favorites", drive / "kick.wav")
    (drive / "kick.wav").rename(drive / "inner/thump.wav")
    with pytest.raises(NotFoundError, match=r"kick\.wav was moved"):
        library.entry(ids[drive / "kick.wav"])
    library.index(drive)
    entry = library.entry(ids[drive / "kick.wav"])
    assert (entry.path, entry.favorite) == (drive / "inner/thump.wav", True)
    assert [hit.id for hit in library.search(match="thump")] == [entry.id]


def test_file_id_survives_a_move_to_a_directory_that_is_scanned_later(drive, library, tmp_path):
    library.add_to_collection("drums", drive / "kick.wav")
    members = list_members(library, "drums")
    (tmp_path / "new").mkdir()
    shutil.move(drive / "kick.wav", tmp_path / "new")
    library.index(drive)
    library.forget(drive)
    assert library.list_collections()["drums"] == 0
    library.index(tmp_path / "new")
    assert list_members(library, "drums") == members


@pytest.mark.parametrize("new_name", ["a.flac", "01 Gate.flac"])
def test_file_id_survives_a_retag_with_or_without_a_rename(
    write_sound, library, tmp_path, new_name
):
    samples = write_sound.synthesize_samples("bell")
    path = write_audio(tmp_path / "album/a.flac", samples, tags={"title": "Door"})
    library.index(path.parent)
    file_id = get_ids(library)[path]
    path.unlink()
    write_audio(path.with_name(new_name), samples, tags={"title": "Gate"})
    library.index(path.parent)
    assert (library.entry(file_id).path.name, library.entry(file_id).description) == (
        new_name,
        "Gate",
    )


def test_file_ids_of_identical_files_follow_their_names(write_sound, library, tmp_path):
    first = write_sound("old/a.wav")
    for name in ("b.wav", "c.wav"):
        shutil.copy(first, first.with_name(name))
    library.index(first.parent)
    ids = {path.name: file_id for path, file_id in get_ids(library).items()}
    library.index(first.parent.rename(tmp_path / "new"))
    assert {path.name: file_id for path, file_id in get_ids(library).items()} == ids


def test_file_id_is_not_given_to_other_audio(drive, write_sound, library):
    ids = get_ids(library)
    (drive / "kick.wav").unlink()
    path = write_sound("drive/another kick.wav")
    library.index(drive)
    assert get_ids(library)[path] not in ids.values()


def test_entry_is_modified_until_the_next_scan(drive, write_sound, library):
    file_id = get_ids(library)[drive / "kick.wav"]
    write_sound("drive/kick.wav")
    assert library.entry(file_id).modified
    library.index(drive)
    assert not library.entry(file_id).modified


def test_collection_filters_a_search_without_invalidating_other_caches(drive, write_sound, library):
    query = write_sound("query.wav")
    best, second, *_ = library.search(query)
    revision = library._database.get_setting("revision")
    assert library.add_to_collection("picks", best, best.id) == 1
    assert [hit.id for hit in library.search(query, collection="picks")] == [best.id]
    library.add_to_collection("picks", second.path)
    assert library.remove_from_collection("picks", best) == 1
    assert [hit.id for hit in library.search(query, collection="picks")] == [second.id]
    assert library._database.get_setting("revision") == revision


def test_collection_operations_reject_invalid_names_and_files(drive, library):
    library.add_to_collection("a", drive)
    for operation in (
        lambda: library.add_to_collection(" ", drive),
        lambda: library.add_to_collection("a", drive / "missing.wav"),
        lambda: library.rename_collection("a", "favorites"),
        lambda: library.delete_collection("b"),
        lambda: library.search(collection="b"),
    ):
        with pytest.raises(earmark.EarmarkError):
            operation()
    assert library.list_collections() == {"favorites": 0, "a": 4}


def test_collection_command_adds_renames_exports_and_deletes(drive, library, earmark_cli, tmp_path):
    def run_command(*arguments):
        result = earmark_cli("collection", *arguments, "--library", library.folder)
        assert result.returncode == 0, result.stderr
        return result

    assert run_command("add", "[b]old", drive).stdout == "4 files added\n"
    run_command("remove", "[b]old", drive / "inner")
    run_command("rename", "[b]old", "drums")
    assert run_command("list", "--json").records[1] == {"name": "drums", "files": 2}
    run_command("show", "drums", "--copy-to", tmp_path / "copies")
    assert len(list(tmp_path.glob("copies/*.wav"))) == 2
    run_command("delete", "drums")
    assert library.list_collections() == {"favorites": 0}

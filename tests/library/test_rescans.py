import os
import shutil

import pytest
from synthesis import make_silence, write_audio

from earmark import IndexReport


def get_offline_flags(library):
    return {hit.path: hit.offline for hit in library.search(name="*", top=100)}


def test_index_analyzes_only_new_and_changed_files(drive, write_sound, library, analyzed_names):
    assert library.index(drive) == IndexReport(unchanged=4)
    write_sound("drive/kick.wav")
    write_sound("drive/hat.wav")
    os.utime(drive / "snare.wav", (1, 1))
    assert library.index(drive) == IndexReport(added=1, updated=1, unchanged=3)
    assert analyzed_names == ["hat.wav", "kick.wav"]


def test_index_detects_an_edit_that_keeps_size_and_mtime(drive, library):
    original, data = (drive / "kick.wav").stat(), (drive / "kick.wav").read_bytes()
    (drive / "kick.wav").write_bytes(data[:2000] + bytes(100) + data[2100:])
    os.utime(drive / "kick.wav", ns=(original.st_atime_ns, original.st_mtime_ns))
    assert library.index(drive) == IndexReport(updated=1, unchanged=3)


def test_index_recognizes_renamed_and_moved_files(drive, library, analyzed_names):
    (drive / "kick.wav").rename(drive / "thump.wav")
    (drive / "inner").rename(drive / "other")
    assert library.index(drive) == IndexReport(moved=3, unchanged=1)
    assert analyzed_names == []
    assert [hit.path for hit in library.search(match="thump")] == [drive / "thump.wav"]
    assert library.search(match="kick") == []


def test_index_does_not_analyze_a_file_moved_to_a_directory_scanned_later(
    drive, library, analyzed_names
):
    (drive.parent / "new").mkdir()
    (drive / "kick.wav").rename(drive.parent / "new/kick.wav")
    assert library.index(drive) == IndexReport(removed=1, unchanged=3)
    assert library.index(drive.parent / "new") == IndexReport(added=1)
    assert analyzed_names == []


def test_index_replaces_a_drive_mounted_at_a_new_path(drive, library, analyzed_names):
    new_path = drive.rename(drive.parent / "new_path")
    assert library.index(new_path) == IndexReport(moved=4)
    assert analyzed_names == []
    assert [(root.path, root.files) for root in library.status().folders] == [(new_path, 4)]


def test_index_keeps_an_offline_drive_when_one_file_is_copied(drive, library, tmp_path):
    (tmp_path / "desktop").mkdir()
    shutil.copy(drive / "kick.wav", tmp_path / "desktop")
    drive.rename(tmp_path / "disconnected")
    assert library.index(tmp_path / "desktop") == IndexReport(added=1)
    assert (library.status().files, library.status().offline) == (5, 4)


def test_index_analyzes_identical_files_once(write_sound, library, tmp_path, analyzed_names):
    first = write_sound("a/one.wav")
    shutil.copy(first, tmp_path / "a/two.wav")
    assert library.index(tmp_path / "a") == IndexReport(added=2)
    assert analyzed_names == ["one.wav"]
    assert library.status().methods == {"default": 1}
    assert [hit.path.name for hit in library.search(first)] == ["two.wav"]


def test_index_updates_the_tags_of_a_retagged_file(write_sound, library, tmp_path):
    samples = write_sound.synthesize_samples("bell")
    for title in ("Old door", "New gate"):
        library.index(write_audio(tmp_path / "a.flac", samples, tags={"title": title}))
    assert [hit.description for hit in library.search(match="gate")] == ["New gate"]
    assert library.search(match="door") == []


def test_search_returns_a_linked_file_once(drive, write_sound, library, tmp_path):
    (tmp_path / "shortcut").symlink_to(drive / "inner")
    (drive / "alias.wav").symlink_to(drive / "snare.wav")
    report = library.index(drive, drive / "inner", drive / "kick.wav")
    assert report == IndexReport(added=1, unchanged=4)
    library.index(tmp_path / "shortcut")
    assert len(library.search(write_sound("query.wav"))) == 4
    assert len(library.search(tmp_path / "shortcut/bird.wav")) == 3
    assert library.duplicates() == []


def test_search_omits_deleted_files_before_a_rescan(drive, write_sound, library):
    query = write_sound("kick query.wav")
    (drive / "kick.wav").unlink()
    shutil.rmtree(drive / "inner")
    assert [hit.path.name for hit in library.search(query, top=1)] == ["snare.wav"]
    assert library.index(drive) == IndexReport(removed=3, unchanged=1)
    assert library.status().files == 1


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_index_keeps_the_files_of_a_disconnected_drive(
    drive, write_sound, library, analyzed_names, mount_point_stays
):
    disconnected = drive.rename(drive.parent / "disconnected")
    if mount_point_stays:
        drive.mkdir()
    report = library.index(drive)
    assert report == IndexReport(offline=4)
    assert report.read_nothing
    assert [hit.offline for hit in library.search(write_sound("query.wav"))] == [True] * 4
    assert library.status().folders[0].offline
    disconnected.replace(drive)
    assert library.index() == IndexReport(unchanged=4)
    assert analyzed_names == []
    assert list(get_offline_flags(library).values()) == [False] * 4


def test_index_marks_a_linked_drive_offline(drive, write_sound, library, tmp_path):
    write_sound("usb/whoosh.wav")
    (drive / "usb").symlink_to(tmp_path / "usb")
    library.index(drive)
    (tmp_path / "usb").rename(tmp_path / "unplugged")
    assert library.index(drive) == IndexReport(unchanged=4, offline=1)


def test_index_marks_a_nested_mount_point_offline(drive, library, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda path: path == str(drive / "inner"))
        library.index(drive / "inner")
    (drive / "inner").rename(drive.parent / "unplugged")
    (drive / "inner").mkdir()
    assert library.index(drive) == IndexReport(unchanged=2, offline=2)


def test_forget_deletes_entries_and_no_file(drive, write_sound, library, analyzed_names):
    query = write_sound("query.wav")
    library.search(query)
    assert library.forget(drive / "inner", drive / "kick.wav") == 3
    assert [hit.path.name for hit in library.search(query)] == ["snare.wav"]
    assert library.index(drive) == IndexReport(added=3, unchanged=1)
    assert len(analyzed_names) == 3
    assert library.forget(drive) == 4
    assert library.status().folders == ()


def test_forget_keeps_directories_that_share_a_name_prefix(drive, write_sound, library, tmp_path):
    library.index(write_sound("drive 2/hat.wav"), write_sound("drive0/hat.wav"))
    assert library.forget(drive) == 4
    assert library.status().files == 2


def test_library_writes_nothing_beside_the_audio(drive, library):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in [drive, *drive.rglob("*")]}

    original = get_modification_times()
    library.index(drive, method="kl")
    library.search(drive / "kick.wav")
    library.duplicates()
    library.forget(drive)
    assert get_modification_times() == original


def test_index_caches_a_skip_until_the_file_changes(drive, write_sound, library, analyzed_names):
    write_audio(drive / "quiet.wav", make_silence(1))
    for _ in range(2):
        (skip,) = library.index(drive).skipped
        assert (skip.path.name, skip.reason.split(":")[0]) == ("quiet.wav", "silent")
    assert analyzed_names == ["quiet.wav"]
    assert library.status().skipped == (skip,)
    write_sound("drive/quiet.wav")
    assert library.index(drive) == IndexReport(added=1, unchanged=4)
    assert library.status().skipped == ()


def test_index_removes_a_file_that_became_unreadable(drive, library):
    (drive / "kick.wav").write_text("no sound")
    assert len(library.index(drive).skipped) == 1
    assert {path.name for path in get_offline_flags(library)} == {
        "snare.wav",
        "bell.flac",
        "bird.wav",
    }


def test_index_keeps_a_named_file_without_an_extension(drive, library):
    path = (drive / "kick.wav").rename(drive / "take one")
    assert library.index(path) == IndexReport(moved=1)
    assert library.index(drive) == IndexReport(unchanged=4)

import pytest

from earmark.similarity.fingerprint.analyzer import FingerprintAnalyzer
from earmark.similarity.papers.kl import KL


@pytest.fixture
def upgrade_kl(monkeypatch):
    """Act as a later release, with a new version of the method `kl`."""

    def upgrade(*, is_compatible):
        monkeypatch.setattr(KL, "compatible_versions", (KL.version,) if is_compatible else ())
        monkeypatch.setattr(KL, "version", "next")

    return upgrade


def count_results(library, name):
    sql = (
        "SELECT version, count(*) FROM results JOIN analyzers ON id = analyzer_id"
        " WHERE name = ? GROUP BY version"
    )
    return dict(library._database.execute(sql, name))


def test_search_backfills_a_method_at_first_use_and_says_so(drive, write_sound, library, caplog):
    assert library.status().methods == {"default": 4}
    query = write_sound("kick query.wav")
    assert len(library.search(query, method="kl", within=drive / "inner")) == 2
    assert "files to analyze: 2" in caplog.text
    assert library.status().methods == {"default": 4, "kl": 2}
    write_sound("drive/hat.wav")
    library.index(drive, method="kl")
    assert len(library.search(query)) == len(library.search(query, method="kl")) == 5


def test_backfill_recomputes_only_the_analyzer_whose_version_changed(
    drive, library, open_library, monkeypatch
):
    sql = "SELECT results.rowid FROM results, analyzers ON id = analyzer_id WHERE name = 'default'"
    row_ids = library._database.fetch_column(sql)
    monkeypatch.setattr(FingerprintAnalyzer, "version", property(lambda _: "next"))
    with open_library(library.folder) as upgraded:
        assert upgraded.status().pending == 4
        assert upgraded.backfill() == 4
        assert (upgraded.status().pending, upgraded.backfill()) == (0, 0)
        assert count_results(upgraded, "fingerprint") == {"next": 4}
        assert upgraded._database.fetch_column(sql) == row_ids


def test_backfill_resumes_after_an_interruption(drive, library):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.backfill(method="kl", progress=interrupt)
    assert library.backfill(method="kl") == 1


def test_search_finds_offline_files_by_a_compatible_version(
    drive, write_sound, library, open_library, upgrade_kl, analyzed_names
):
    online = write_sound("online/hat.wav")
    library.index(drive, online.parent, method="kl")
    drive.rename(drive.with_name("disconnected"))
    previous_version, query = KL.version, write_sound("query.wav")
    upgrade_kl(is_compatible=True)
    analyzed_names.clear()
    with open_library(library.folder) as upgraded:
        assert len(upgraded.search(query, method="kl")) == 5
        assert analyzed_names == []
        assert upgraded.backfill(method="kl") == 1
        assert count_results(upgraded, "kl") == {previous_version: 4, "next": 1}
        assert sum(hit.offline for hit in upgraded.search(query, method="kl")) == 4


def test_search_reports_offline_files_that_it_cannot_compare(
    drive, write_sound, library, open_library, upgrade_kl, caplog
):
    library.index(drive, method="kl")
    drive.rename(drive.with_name("disconnected"))
    upgrade_kl(is_compatible=False)
    with open_library(library.folder) as upgraded:
        assert upgraded.search(write_sound("query.wav"), method="kl") == []
    assert "4 files lack the analysis" in caplog.text


def test_open_library_keeps_working_after_another_indexed_a_newer_version(
    drive, write_sound, library, open_library, upgrade_kl, monkeypatch
):
    library.index(drive, method="kl")
    query = write_sound("query.wav")
    expected_hits = library.search(query, method="kl")
    upgrade_kl(is_compatible=False)
    with open_library(library.folder) as upgraded:
        upgraded.index(drive, method="kl")
        assert count_results(upgraded, "kl") == {"next": 4}
    assert library.search(query, method="kl") == expected_hits
    assert library.index(write_sound("drive/hat.wav"), method="kl").added == 1

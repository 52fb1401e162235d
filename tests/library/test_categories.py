import csv
import io

import numpy as np
import pytest
from synthesis import write_audio

import earmark
from earmark.export.hits import write_csv
from earmark.library.storage.categories import insert_categories, select_categories
from earmark.library.storage.database import Database
from earmark.similarity.semantic.taxonomy import FileCategories, create_category
from earmark.synthesis.instruments import RATE


def get_names(hits):
    return sorted(hit.path.name for hit in hits)


@pytest.fixture
def sounds(write_sound, library, tmp_path):
    """An indexed directory with a kick drum, noise and a recording of both, under opaque names."""
    kick = write_sound.synthesize_samples("kick")
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    gap = np.zeros(4 * RATE)
    for name, samples in {"a": kick, "b": noise, "c": np.r_[kick, gap, noise, gap, kick]}.items():
        write_audio(tmp_path / f"sounds/{name}.wav", samples, RATE)
    library.index(tmp_path / "sounds")
    return tmp_path / "sounds"


def test_search_filters_by_category_group_and_ucs(library, sounds):
    for category in ("kick", "Drums", "MUSCPerc"):
        assert get_names(library.search(category=category, max_duration=5)) == ["a.wav"]
    assert get_names(library.search(sounds / "a.wav", category="designed", max_duration=5)) == [
        "b.wav"
    ]
    assert library.search(category="vehicles") == []


def test_search_rejects_unknown_category(library):
    with pytest.raises(earmark.UsageError, match="unknown category='dgo'"):
        library.search(category="dgo")


def test_search_classifies_each_event_of_long_file(library, sounds):
    [kick], [noise] = (
        library.search(sounds / name, name="c", top=1) for name in ("a.wav", "b.wav")
    )
    assert 4 < noise.start < noise.end < 6
    assert kick.categories[0].name == "kick"
    assert "kick" not in [category.name for category in noise.categories]


def test_status_counts_files_by_category(library, sounds):
    library.forget(sounds / "c.wav")
    names = [hit.categories[0].name for hit in library.search(within=sounds)]
    assert library.status().categories == dict.fromkeys(names, 1)
    assert len(names) == 2


def test_write_csv_includes_categories(library, sounds):
    [hit], output = library.search(name="a.wav"), io.BytesIO()
    write_csv([("query", [hit])], output)
    [row] = csv.DictReader(output.getvalue().decode("utf-8-sig").splitlines())
    assert (row["category"], row["ucs"]) == ("kick", "MUSCPerc")
    assert float(row["category_confidence"]) == hit.categories[0].confidence


def test_insert_categories_prefers_clap(library, sounds):
    dog, cat = (create_category("dog", 0.9),), (create_category("cat", 0.8),)
    database = Database(library.folder)
    with database.write_transaction():
        insert_categories(database, {1: FileCategories("clap", dog)})
        insert_categories(database, {1: FileCategories("distilled", cat)})
    assert select_categories(database, [1]) == {1: dog}
    database.close()

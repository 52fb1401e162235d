import numpy as np
import pytest
from synthesis import RATE, make_noise, make_tone, write_audio

import earmark
from earmark import Audio, AudioError, EmbeddingMethod, UsageError
from earmark.similarity.registry import ENTRY_POINT_GROUP, get_search_method, list_search_methods

SIGNALS = {
    "tone 1": make_tone(300),
    "tone 2": make_tone(310, decay=3),
    "noise 1": make_noise(),
    "noise 2": make_noise(seed=1, decay=3),
}
SOUNDS = [Audio(samples, RATE) for samples in SIGNALS.values()]


def make_embedding_function(band_count=8):
    """Return a closure, which worker processes receive by value."""

    def embed_bands(samples):
        spectrum = np.abs(np.fft.rfft(samples))
        return [band.mean() for band in np.array_split(spectrum, band_count)]

    return embed_bands


@pytest.fixture(scope="module")
def audio_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    for name, samples in SIGNALS.items():
        write_audio(directory / f"{name} <b>.wav", samples)
    return directory


def test_pairwise_scores_a_function_by_the_cosine_of_its_vectors():
    function = make_embedding_function()
    vectors = earmark.embed(SOUNDS, method=function)
    assert vectors == pytest.approx(np.array([function(x) for x in SIGNALS.values()]), rel=0.02)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = (1 + vectors @ vectors.T) / 2
    assert earmark.pairwise(SOUNDS, method=function) == pytest.approx(expected, abs=1e-5)


def test_pairwise_equals_compare_for_the_default_method():
    expected = [[earmark.compare(a, b).score for b in SOUNDS] for a in SOUNDS]
    assert earmark.pairwise(SOUNDS) == pytest.approx(np.array(expected), abs=1e-3)


def test_embedding_method_passes_the_sample_rate_to_a_second_parameter():
    method = EmbeddingMethod(lambda samples, rate: [len(samples), rate], sample_rate=8000)
    assert earmark.embed(SOUNDS[:1], method=method).tolist() == [[4000, 8000]]


def test_embedding_method_version_follows_the_behaviour_of_the_function():
    first, same, other = (EmbeddingMethod(make_embedding_function(n)).version for n in (8, 8, 9))
    assert first == same != other


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        (lambda samples: np.ones((3, 4)), UsageError, r"shape \(3, 4\); expected one vector"),
        (lambda samples: samples[::1000], AudioError, "as for every input"),
        (EmbeddingMethod(np.std, name="default"), UsageError, "reserved"),
        (object(), UsageError, "extract_description"),
    ],
)
def test_describe_refuses_an_invalid_method(method, error, message):
    with pytest.raises(error, match=message):
        earmark.describe(SOUNDS[0], method=method)


@pytest.mark.parametrize(
    "call",
    [
        earmark.describe,
        earmark.summarize,
        lambda samples: earmark.compare(samples, samples),
        lambda samples: earmark.pairwise([samples]),
        lambda samples: earmark.embed([samples]),
    ],
)
def test_api_names_audio_when_given_a_bare_array(call):
    with pytest.raises(UsageError, match=r"earmark\.Audio\(samples, rate\)"):
        call(make_tone())


def test_get_search_method_loads_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "level_plugin.py").write_text("def embed(x):\n    return [x.std(), x.max()]\n")
    (metadata := tmp_path / "level_plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: level-plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\nlevel = level_plugin:embed")
    monkeypatch.syspath_prepend(tmp_path)
    assert "level" in list_search_methods()
    assert get_search_method("level").name == "level"
    assert earmark.embed(SOUNDS, method="level").shape == (4, 2)


def test_evaluate_scores_a_function_beside_a_built_in_method():
    methods = ["kl", make_embedding_function()]
    results = earmark.evaluate("search", SOUNDS, labels="aabb", method=methods, jobs=1)
    assert list(results) == ["kl", "embed_bands"]
    assert results["embed_bands"].metrics["map"] == 1
    assert earmark.to_records(results)[1]["metrics.map"] == 1


@pytest.mark.slow
def test_library_indexes_and_searches_with_a_function(audio_directory, tmp_path):
    function = make_embedding_function()
    with earmark.Library(tmp_path, jobs=1) as library:
        library.index(audio_directory, method=function)
        hits = library.search(Audio(make_noise(seed=5), RATE), method=function, top=2)
        paths, vectors = library.get_vectors(method=function)
        default_paths, default_vectors = library.get_vectors()
    assert [hit.path.name[:5] for hit in hits] == ["noise"] * 2
    assert paths == default_paths == sorted(audio_directory.iterdir())
    assert vectors == pytest.approx(earmark.embed(paths, method=function))
    assert default_vectors == pytest.approx(earmark.embed(paths), abs=1e-6)
    assert (default_vectors.dtype, default_vectors.shape) == (np.float32, (4, 256))

    assert [record["factors.acoustic"] for record in earmark.to_records(hits)] == [
        hit.score for hit in hits
    ]
    page = hits._repr_html_()
    assert (page.count("<audio"), page.count("&lt;b&gt;"), page.count("<b>")) == (2, 2, 0)

"""Downloads, against a local server."""

import shutil

import pytest

from earmark.errors import ModelError, UsageError
from earmark.pretrained.model_spec import (
    RECOMMENDED_MODEL,
    RECOMMENDED_REVISION,
    ModelSpec,
    resolve_model,
)

COMMIT, NEWER_COMMIT = "a" * 40, "b" * 40


def read_weights(directory):
    return (directory / "model.safetensors").read_bytes()


def test_resolve_model_reports_size_and_progress(hub_server, clap, caplog):
    hub_server.publish_commit(clap, COMMIT)
    calls, size = [], len(read_weights(clap))
    model = resolve_model("some/model", progress=lambda *counts: calls.append(counts))
    assert model == ModelSpec("some/model", COMMIT, "clap")
    assert read_weights(model.get_directory()) == read_weights(clap)
    assert calls == sorted(calls)
    assert calls[-1] == (size, size)
    assert f"Downloading some/model ({size / 1e6:.0f} MB)" in caplog.text


def test_resolve_model_pins_the_alias_and_then_works_offline(hub_server, clap, build_clap):
    hub_server.publish_commit(clap, RECOMMENDED_REVISION)
    hub_server.publish_commit(build_clap(seed=1), NEWER_COMMIT)
    model = resolve_model("clap")
    assert model == ModelSpec(RECOMMENDED_MODEL, RECOMMENDED_REVISION, "clap")
    hub_server.request_count = 0
    assert resolve_model("clap") == resolve_model(RECOMMENDED_MODEL) == model
    assert read_weights(model.get_directory()) == read_weights(clap)
    assert hub_server.request_count == 0


def test_resolve_model_keeps_the_saved_revision_unless_given_a_branch(hub_server, clap, build_clap):
    hub_server.publish_commit(clap, COMMIT)
    saved = resolve_model("some/model")
    hub_server.publish_commit(build_clap(seed=1), NEWER_COMMIT)
    assert resolve_model("some/model@main", saved_model=saved).revision == NEWER_COMMIT
    for name in (None, "some/model"):
        assert resolve_model(name, saved_model=saved) == saved


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_resolve_model_resumes_an_interrupted_download(hub_server, clap, supports_ranges):
    hub_server.publish_commit(clap, COMMIT)
    hub_server.disconnect_offset = 300_000
    with pytest.raises(ModelError, match="run the command again to resume"):
        resolve_model("some/model")
    hub_server.disconnect_offset, hub_server.weight_offsets = None, []
    hub_server.supports_ranges = supports_ranges
    model = resolve_model("some/model")
    assert hub_server.weight_offsets == [300_000 if supports_ranges else 0]
    assert read_weights(model.get_directory()) == read_weights(clap)


def test_resolve_model_discards_a_corrupt_download(hub_server, clap):
    hub_server.publish_commit(clap, COMMIT)
    hub_server.corrupts_weights = True
    with pytest.raises(ModelError, match="does not match its checksum"):
        resolve_model("some/model")
    hub_server.corrupts_weights = False
    assert read_weights(resolve_model("some/model").get_directory()) == read_weights(clap)


def test_resolve_model_downloads_no_weights_of_another_architecture(hub_server, clap, tmp_path):
    directory = shutil.copytree(clap, tmp_path / "model")
    (directory / "config.json").write_text('{"model_type": "bert"}')
    hub_server.publish_commit(directory, COMMIT)
    with pytest.raises(ModelError, match="model_type='bert'"):
        resolve_model("some/model")
    assert hub_server.weight_offsets == []


@pytest.mark.parametrize("name", ["some/model", "not a/valid/name"])
def test_resolve_model_explains_an_unknown_name(hub_server, name):
    with pytest.raises(ModelError, match=f"cannot download the model {name}.*check the name"):
        resolve_model(name)


def test_resolve_model_rejects_an_empty_name():
    with pytest.raises(UsageError, match="model=''"):
        resolve_model("")


def test_resolve_model_normalizes_a_directory(clap, monkeypatch):
    monkeypatch.chdir(clap.parent)
    assert resolve_model(clap.name) == resolve_model(f"./{clap.name}/") == resolve_model(clap)


def test_get_directory_downloads_only_if_allowed(hub_server, clap):
    hub_server.publish_commit(clap, COMMIT)
    model = ModelSpec("some/model", COMMIT, "clap")
    with pytest.raises(ModelError, match="earmark index --model some/model"):
        model.get_directory()
    assert hub_server.request_count == 0
    assert read_weights(model.get_directory(allow_download=True)) == read_weights(clap)

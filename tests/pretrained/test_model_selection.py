"""A library saves one revision of one model, and an unusable model damages nothing."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from synthesis import make_tone, write_audio

import earmark
from earmark import Library, UsageError
from earmark.errors import ModelError


def get_model_aspect(library, sounds):
    return library.search(sounds / "tone0.wav", name="tone1")[0].aspects["model"]


def compare_with_model(sounds, model):
    return earmark.compare(sounds / "tone0.wav", sounds / "noise0.wav", model=model).aspects[
        "model"
    ]


def edit_config(directory, **changes):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_index_saves_the_model_until_given_none(clap, sounds, earmark_cli):
    def get_model_usage():
        [result] = earmark_cli("search", sounds / "tone0.wav", "--json").records
        status = earmark_cli("status", "--json").records[0]
        return status.get("model"), "model" in result["hits"][0]["aspects"]

    assert earmark_cli("index", sounds, "--model", clap, "--jobs", 1).stdout == "9 added\n"
    assert get_model_usage() == (str(clap), True)
    assert earmark_cli("search", sounds / "tone0.wav", "--method", "kl").returncode == 0
    assert earmark_cli("search", sounds / "tone0.wav", "--model", "none").returncode == 0
    assert get_model_usage() == (str(clap), True)
    assert earmark_cli("index", "--model", "none").returncode == 0
    assert get_model_usage() == (None, False)


@pytest.mark.slow
def test_index_with_whisper_prints_only_its_report(whisper, sounds):
    command = [sys.executable, "-m", "earmark", "index", sounds, "--model", whisper, "--jobs", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("9 added\n", "")


@pytest.mark.slow
def test_library_keeps_its_revision_until_given_a_branch(hub_server, clap, build_clap, sounds):
    hub_server.publish_commit(clap, "a" * 40)
    with Library(model="some/model", jobs=1) as library:
        library.index(sounds)
        old_aspect = get_model_aspect(library, sounds)
    hub_server.publish_commit(build_clap(seed=1), "b" * 40)
    hub_server.request_count = 0
    for name in (None, "some/model"):
        with Library(model=name) as library:
            assert library.model.revision == "a" * 40
            assert get_model_aspect(library, sounds) == old_aspect
    assert hub_server.request_count == 0
    with Library(model="some/model@main", jobs=1) as library:
        library.index()
        assert get_model_aspect(library, sounds) != old_aspect
        assert library.status().methods["default+some/model"] == 9
    with Library() as library:
        assert library.model.revision == "b" * 40


@pytest.mark.slow
def test_index_rejects_a_changed_directory_and_duplicates_need_no_model(clap, sounds, tmp_path):
    directory, audio = shutil.copytree(clap, tmp_path / "model"), tmp_path / "audio"
    shutil.copytree(sounds, audio)
    write_audio(audio / "copy.flac", make_tone(300, 0.6, decay=5) / 2)
    with Library(model=directory, jobs=1) as library:
        library.index(audio)
    edit_config(directory, comment="changed")
    write_audio(audio / "new.wav", make_tone(900))
    with Library(jobs=1) as library:
        with pytest.raises(ModelError, match="has changed since it was selected"):
            library.index()
        assert library.status().skipped == ()

    shutil.rmtree(directory)
    with Library(jobs=1) as library:
        groups = [sorted(path.name for path in group.paths) for group in library.duplicates()]
    assert ["copy.flac", "tone0.wav"] in groups


@pytest.mark.slow
def test_index_skips_no_file_if_the_model_fails_in_a_worker(hub_server, clap, sounds, tmp_path):
    hub_server.publish_commit(clap, "c" * 40)
    with Library(model="some/model", jobs=1) as library:
        library.index(tmp_path / "empty")
    # A replacement leaves this process's mapping of the file intact.
    (tmp_path / "damaged").write_text("damaged")
    (tmp_path / "damaged").replace(next(tmp_path.rglob("model.safetensors")))
    with Library(jobs=1) as library:
        with pytest.raises(ModelError, match="cannot use the model some/model"):
            library.index(sounds)
        assert library.status().skipped == ()


DAMAGE_BY_MESSAGE = {
    "does not exist": shutil.rmtree,
    "is not a Transformers model": lambda path: (path / "config.json").write_text("[]"),
    "model_type='bert'; expected a CLAP": lambda path: edit_config(path, model_type="bert"),
    "has no weights": lambda path: (path / "model.safetensors").unlink(),
    "is not a safetensors file": lambda path: (path / "model.safetensors").write_text("damaged"),
    "cannot use the model": lambda path: os.truncate(path / "model.safetensors", 100_000),
    "has no tensor": lambda path: edit_config(path, audio_config={"depths": [3, 2, 2, 2]}),
}


@pytest.mark.parametrize("message", DAMAGE_BY_MESSAGE)
def test_index_reports_a_damaged_model_and_does_not_save_it(
    message, clap, sounds, tmp_path, earmark_cli
):
    DAMAGE_BY_MESSAGE[message](shutil.copytree(clap, tmp_path / "model"))
    result = earmark_cli("index", sounds, "--model", tmp_path / "model")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert message in line
    with Library() as library:
        assert library.model is None


@pytest.mark.slow
def test_compare_rejects_a_whisper_with_missing_weights(whisper, sounds, tmp_path):
    edit_config(shutil.copytree(whisper, tmp_path / "model"), encoder_layers=4)
    with pytest.raises(ModelError, match="lacks 15 tensors"):
        compare_with_model(sounds, tmp_path / "model")


def test_compare_runs_no_code_from_the_model_directory(model, sounds, tmp_path):
    directory = shutil.copytree(model, tmp_path / "model")
    (directory / "custom.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    edit_config(directory, auto_map=dict.fromkeys(["AutoConfig", "AutoModel"], "custom.Model"))
    assert compare_with_model(sounds, directory) == compare_with_model(sounds, model)
    assert not (tmp_path / "executed").exists()


class DirectoryCreator:
    """Creates a directory if it is unpickled without restrictions."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.slow
@pytest.mark.usefixtures("transformers")
def test_compare_reads_pytorch_files_as_weights_only(clap, sounds, tmp_path):
    import torch
    from safetensors.torch import load_file

    valid, invalid = (
        shutil.copytree(clap, tmp_path / name, ignore=shutil.ignore_patterns("*.safetensors"))
        for name in ("valid", "invalid")
    )
    weights = load_file(clap / "model.safetensors")
    torch.save(weights, valid / "pytorch_model.bin")
    assert compare_with_model(sounds, valid) == compare_with_model(sounds, clap)

    weights["extra"] = DirectoryCreator(tmp_path / "executed")
    torch.save(weights, invalid / "pytorch_model.bin")
    with pytest.raises(ModelError, match="cannot use the model"):
        compare_with_model(sounds, invalid)
    assert not (tmp_path / "executed").exists()


def test_describe_rejects_a_model_with_another_method(clap, sounds):
    with pytest.raises(UsageError, match="kl"):
        earmark.describe(sounds / "tone0.wav", method="kl", model=clap)

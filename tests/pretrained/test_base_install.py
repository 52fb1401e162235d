"""What works without the `neural` extra, and what each command imports."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("command", ["index", "search", "compare"])
def test_whisper_without_the_extra_says_what_to_install(
    command, sounds, earmark_cli, monkeypatch, tmp_path
):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "config.json").write_text('{"model_type": "whisper"}')
    result = earmark_cli(command, sounds / "tone0.wav", sounds / "tone1.wav", "--model", tmp_path)
    assert result.returncode == 1
    assert 'pip install ".[neural]"' in result.stderr


@pytest.mark.slow
def test_library_with_whisper_and_without_the_extra_can_drop_its_model(
    whisper, sounds, earmark_cli, monkeypatch, tmp_path
):
    assert earmark_cli("index", tmp_path, "--model", whisper).returncode in (0, 1)
    monkeypatch.setitem(sys.modules, "torch", None)
    result = earmark_cli("index", sounds, "--jobs", 1)
    assert result.returncode == 1
    assert 'pip install ".[neural]"' in result.stderr
    assert "--model none" in result.stderr
    assert earmark_cli("index", sounds, "--model", "none", "--jobs", 1).returncode == 0
    assert earmark_cli("search", sounds / "tone0.wav").returncode == 0


@pytest.mark.slow
def test_search_imports_the_hub_only_for_a_model_and_pytorch_never(clap, sounds):
    program = f"""
import sys, earmark
with earmark.Library(jobs=1) as library:
    library.index({str(sounds)!r})
    assert library.search({str(sounds / "tone0.wav")!r})
assert not sys.modules.keys() & {{"torch", "transformers", "huggingface_hub", "tokenizers"}}
sys.modules["torch"] = sys.modules["transformers"] = None
with earmark.Library(model={str(clap)!r}, jobs=1) as library:
    library.index()
    assert library.search(text="rain") and library.search({str(sounds / "tone0.wav")!r})
"""
    subprocess.run([sys.executable, "-c", program], check=True)

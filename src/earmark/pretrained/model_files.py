"""The files of a Transformers model directory. Code that comes with a model is never read."""

import json
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from earmark.errors import EarmarkError, ModelError, import_extra
from earmark.fileio.hashing import hash_file

#: The short name of the recommended model.
CLAP_ALIAS = "clap"
ARCHITECTURES = ("clap", "whisper")
CONFIG_PATTERNS = ("*.json", "merges.txt")
#: One tuple for each weight format, in order of preference.
WEIGHT_PATTERNS = (
    ("model.safetensors", "model-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*.bin"),
)


def read_architecture(directory: Path, model_name: str) -> str:
    """Return the `model_type` in config.json. Raise `ModelError` unless it can run here."""
    try:
        architecture: str = json.loads((directory / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(
            f"{model_name} is not a Transformers model: it has no config.json with a model_type"
        ) from error
    if architecture not in ARCHITECTURES:
        raise ModelError(
            f"{model_name} has model_type={architecture!r}; expected a CLAP model, such as "
            f"--model {CLAP_ALIAS}, or a Whisper model"
        )
    if architecture == "whisper":
        require_extra("torch", "transformers")
    return architecture


def find_weight_files(directory: Path) -> list[Path]:
    """Return the weight files of the preferred format that is present, or an empty list."""
    return next(filter(None, (_find_files(directory, each) for each in WEIGHT_PATTERNS)), [])


def compute_digest(directory: Path) -> str:
    """Hash the configuration and the weights. Libraries store the result as the revision."""
    if not (weight_files := find_weight_files(directory)):
        raise create_missing_weights_error(str(directory))
    return hash_file(*_find_files(directory, CONFIG_PATTERNS), *weight_files).hex()


def require_extra(*modules: str) -> None:
    """Raise `ModelError` unless `modules` of the `neural` extra are installed. Import none."""
    try:
        for module in modules:
            if find_spec(module) is None:
                import_extra(module, "neural")
    except EarmarkError as error:
        raise ModelError(f"{error}; or use --model {CLAP_ALIAS} or --model none") from error


def create_missing_weights_error(model_name: str) -> ModelError:
    """Create the error for a model with no file that matches `WEIGHT_PATTERNS`."""
    return ModelError(
        f"the model {model_name} has no weights: expected model.safetensors or pytorch_model.bin"
    )


def summarize_error(error: BaseException) -> str:
    """Return the first line of another library's error message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _find_files(directory: Path, patterns: Iterable[str]) -> list[Path]:
    paths = (*directory.glob(pattern) for pattern in patterns)
    return sorted(path for path in paths if not path.name.startswith("."))

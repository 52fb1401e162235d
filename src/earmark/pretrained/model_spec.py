"""Resolve a model name to one exact revision."""

import os
from dataclasses import dataclass
from pathlib import Path

from earmark.errors import ModelError, UsageError
from earmark.pretrained import model_files
from earmark.pretrained.model_files import CLAP_ALIAS
lazy from earmark.pretrained import hub

#: The name that selects no model.
NO_MODEL = "none"
#: The model that `CLAP_ALIAS` selects, and the commit on which it was measured and calibrated.
RECOMMENDED_MODEL = "laion/clap-htsat-fused"
RECOMMENDED_REVISION = "365dea6ef167def6676140ed93bbc43f84dabb28"


@dataclass(frozen=True, slots=True)
class ModelSpec:
    """One revision of a model. An instance needs neither the model's files nor the network."""

    #: A repository on the Hugging Face Hub, or the absolute path of a directory.
    name: str
    #: The commit hash, or a digest of the directory's files.
    revision: str
    #: "clap" or "whisper".
    architecture: str

    @property
    def supports_text(self) -> bool:
        """Whether the model embeds text in the same space as audio."""
        return self.architecture == "clap"

    @property
    def may_be_recommended(self) -> bool:
        """Whether it is the recommended CLAP, or a CLAP directory, which may hold those weights."""
        return self.supports_text and (
            self.name == RECOMMENDED_MODEL or Path(self.name).is_absolute()
        )

    def get_directory(self, *, allow_download: bool = False) -> Path:
        """Return the directory that holds this revision's files.

        Raises `ModelError` if a local model has changed, or if a Hub model is not in the cache and
        `allow_download` is false.
        """
        if Path(self.name).is_absolute():
            if _resolve_directory(Path(self.name)) != self:
                raise ModelError(
                    f"the model in {self.name} has changed since it was selected; restore it, or "
                    f"analyze every file again with `earmark index --model {self.name}`"
                )
            return Path(self.name)
        if directory := hub.find_cached_snapshot(self.name, self.revision):
            return directory
        if allow_download:
            return hub.download_snapshot(self.name, self.revision)
        raise ModelError(
            f"the model {self.name} is not in this machine's cache; download it with `earmark "
            f"index --model {self.name}`, or search without it: --model {NO_MODEL}"
        )


type ModelName = str | os.PathLike[str] | ModelSpec


def resolve_model(
    name: ModelName | None,
    *,
    saved_model: ModelSpec | None = None,
    progress: hub.DownloadProgress | None = None,
) -> ModelSpec | None:
    """Resolve `name` to a revision, and download a named Hub model unless it is cached.

    Parameters
    ----------
    name : str, path, ModelSpec or None
        "clap", "none", a directory, `OWNER/NAME` or `OWNER/NAME@REVISION`. None selects
        `saved_model`.
    saved_model : ModelSpec, optional
        The library's model. Its name without a revision selects its saved revision.
    progress : callable, optional
        Called with the downloaded and the total byte count, in place of a progress bar.
    """
    if name is None or isinstance(name, ModelSpec):
        return name or saved_model
    if name == NO_MODEL:
        return None
    text = RECOMMENDED_MODEL if name == CLAP_ALIAS else os.fspath(name)
    if not text:
        raise UsageError(f"invalid model: model=''; expected a name such as {CLAP_ALIAS}")
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    if path.is_dir() or path.is_absolute() or text.startswith(".") or not isinstance(name, str):
        return _resolve_directory(path.resolve())

    repository, _, revision = text.partition("@")
    if saved_model is not None and text == saved_model.name:
        revision = saved_model.revision
    elif text == RECOMMENDED_MODEL:
        revision = RECOMMENDED_REVISION
    directory = hub.get_snapshot(repository, revision or None, progress)
    architecture = model_files.read_architecture(directory, repository)
    return ModelSpec(repository, directory.name, architecture)


def _resolve_directory(directory: Path) -> ModelSpec:
    if not directory.is_dir():
        raise ModelError(f"the model directory {directory} does not exist")
    architecture = model_files.read_architecture(directory, str(directory))
    return ModelSpec(str(directory), model_files.compute_digest(directory), architecture)

"""Generate a command's filter options from the fields of `FileFilter`."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated

from typer import Option

from earmark.library.storage.filters import FileFilter


def add_filter_options[Command: Callable[..., None]](command: Command) -> Command:
    """Replace the `**filters` of `command` by an option for each filter that has a help text."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for field in fields(FileFilter):
        if field.metadata:
            flag = f"--{field.name.replace('_', '-')}"
            option = Option(flag, rich_help_panel="Filters", **field.metadata)
            annotation = Annotated[field.type, option]  # type: ignore[name-defined]
            parameters.append(
                inspect.Parameter(
                    field.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=field.default,
                    annotation=annotation,
                )
            )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command

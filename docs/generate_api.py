"""Write `api.md` from the docstrings of the public API: python docs/generate_api.py"""

import inspect
import re
from annotationlib import Format
from pathlib import Path

import earmark
from earmark import evaluation
from earmark.evaluation import labels, overlap, ranking
from earmark.export import hits

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = (
    "# API reference\n\nGenerated from the docstrings. [The Python API](python.md) is the guide."
)
PUBLIC_NAMES = {
    earmark: earmark.__all__,
    hits: ["collect", "write_csv", "write_playlist"],
    evaluation: ["Evaluation", "plot_curves"],
    labels: ["read_labels"],
    ranking: [
        "precision_by_rank",
        "recall_by_rank",
        "average_precision",
        "window",
        "window_recall",
        "nmrr",
    ],
    overlap: [
        "first_overlap",
        "overlap",
        "precision",
        "f_measure",
        "in_chorus",
        "start_error",
        "frame_f",
    ],
}
SECTION_PATTERN = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)


def format_signature(function):
    """Return the parameters of `function`, without annotations."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    kept = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub(r"<function .*?0x\w+>", "...", str(inspect.Signature(kept)))


def format_docstring(value):
    """Convert a numpydoc docstring to Markdown."""
    summary, *sections = SECTION_PATTERN.split(inspect.getdoc(value))
    blocks = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            blocks.append(f"```pycon\n{body.strip()}\n```")
        elif title in ("Notes", "References"):
            blocks.append(body.strip())
        else:
            items = [format_item(item) for item in re.split(r"\n(?=\S)", body.strip())]
            blocks += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(blocks)


def format_item(item):
    """Convert `name : type` and its indented description to a list item."""
    heading, _, description = item.partition("\n")
    name, _, type_name = heading.partition(" : ")
    label = f"`{name}` ({type_name})" if type_name else f"`{name}`"
    return f"- {label}: {' '.join(description.split())}".removesuffix(": ")


def iter_blocks(name, value, level="###"):
    """Yield the Markdown of a function, a property, or a class and its public members."""
    yield f"{level} `{name}`"
    is_result = inspect.isclass(value) and (
        "\nAttributes\n" in inspect.getdoc(value) or issubclass(value, BaseException)
    )
    if callable(value) and not is_result:
        yield f"`{name.rpartition('.')[2]}{format_signature(value)}`"
    yield format_docstring(value)
    for member_name, member in vars(value).items() if inspect.isclass(value) else ():
        is_routine = inspect.isfunction(member) or isinstance(member, property)
        if is_routine and not member_name.startswith("_"):
            yield from iter_blocks(f"{name}.{member_name}", member, "####")


def generate_reference():
    """Return the text of `api.md`."""
    blocks = [HEADER]
    for module, names in PUBLIC_NAMES.items():
        blocks.append(f"## `{module.__name__}`")
        blocks += [*iter_blocks(name, getattr(module, name)) for name in names]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")

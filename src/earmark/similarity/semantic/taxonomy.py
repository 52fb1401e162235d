"""The two-level list of categories, and its mapping to the Universal Category System (UCS 8.2)."""

import csv
import difflib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from earmark.errors import UsageError

TAXONOMY_PATH = Path(__file__).with_name("categories.csv")
#: The first category is reported from this probability, and filters select it from there.
MIN_CONFIDENCE = 0.5

#: The encoder of some vectors: the distilled network, or the recommended CLAP.
type EncoderName = Literal["distilled", "clap"]


@dataclass(frozen=True, slots=True)
class Category:
    """What a file or an event is estimated to be.

    Attributes
    ----------
    name : str
        Such as "dog". It equals `group` if only the group is known with confidence.
    group : str
        The upper level, such as "animals".
    ucs : str or None
        The UCS category id, such as "ANMLDog". A group has none.
    confidence : float
        The estimated probability that it is correct, from 0 to 1.
    """

    name: str
    group: str
    ucs: str | None
    confidence: float


class FileCategories(NamedTuple):
    """An analyzer's record: the categories of one file, and the encoder that they come from."""

    encoder_name: EncoderName
    categories: tuple[Category, ...]


class CategoryDefinition(NamedTuple):
    """One row of `categories.csv`."""

    group: str
    name: str
    ucs: str
    #: Phrases that describe the category to CLAP.
    prompts: tuple[str, ...]


@cache
def load_taxonomy() -> dict[str, CategoryDefinition]:
    """Return the lower level by name. The categories of a group are consecutive."""
    rows = csv.DictReader(TAXONOMY_PATH.read_text("utf-8").splitlines())
    return {
        row["name"]: CategoryDefinition(
            row["group"], row["name"], row["ucs"], tuple(row["prompts"].split("|"))
        )
        for row in rows
    }


def create_category(name: str, confidence: float) -> Category:
    """Return the category or the group called `name`."""
    if definition := load_taxonomy().get(name):
        return Category(name, definition.group, definition.ucs, confidence)
    return Category(name, name, None, confidence)


def resolve_category(text: str) -> list[str]:
    """Return the names that the filter `text` selects.

    `text` is a category, a group (which selects itself and its categories), "group/category" or a
    UCS id. Letter case, spaces, hyphens and a plural "s" are ignored.

    Raises
    ------
    UsageError
        If it is none of these.
    """
    key, taxonomy = _normalize_name(text), load_taxonomy()
    groups = list(dict.fromkeys(definition.group for definition in taxonomy.values()))
    names = [group for group in groups if _normalize_name(group) == key]
    for group, name, ucs, _ in taxonomy.values():
        if key in map(_normalize_name, (name, group, f"{group}/{name}", ucs)):
            names.append(name)
    if names:
        return names
    words = set(text.lower().split())
    similar = [
        name
        for _, name, _, prompts in taxonomy.values()
        if words and words <= set(" ".join(prompts).split())
    ] or difflib.get_close_matches(text.lower()[:100], [*groups, *taxonomy])
    hint = f"did you mean {' or '.join(map(repr, similar[:3]))}? " if similar else ""
    raise UsageError(f"unknown category={text[:100]!r}; {hint}the groups are {', '.join(groups)}")


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower()).removesuffix("s")

"""The search methods by name. Each is imported on first use."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any, cast, get_protocol_members
lazy from importlib.metadata import entry_points

from earmark.errors import UsageError
from earmark.pretrained.model_spec import ModelSpec
from earmark.similarity.base import SearchMethod
lazy from earmark.similarity.custom import EmbeddingMethod
lazy from earmark.similarity.neural.method import NeuralSearch

SEARCH_METHODS = {
    "default": "earmark.similarity.default:DefaultSearch",
    "peng2006": "earmark.similarity.papers.peng2006:Peng2006",
    "l2": "earmark.similarity.papers.l2:L2",
    "kl": "earmark.similarity.papers.kl:KL",
    "gu2004": "earmark.similarity.papers.gu2004:Gu2004",
}

#: Packages register a function, a `SearchMethod` or its class under a name in this group.
ENTRY_POINT_GROUP = "earmark.search_methods"

#: A method's name, a function from samples to a vector, or the method itself.
type MethodLike = str | Callable[..., Any] | SearchMethod

_REQUIRED_ATTRIBUTES = sorted(get_protocol_members(SearchMethod))


def list_search_methods() -> list[str]:
    """Return the names of the built-in methods, then those of installed plugins."""
    plugins = sorted(entry_points(group=ENTRY_POINT_GROUP).names)
    return list(dict.fromkeys([*SEARCH_METHODS, *plugins]))


def get_search_method(
    method: MethodLike = "default", model: ModelSpec | None = None
) -> SearchMethod:
    """Resolve `method`. Only the default method takes a pretrained `model`."""
    if isinstance(method, str):
        instance = _load_method(method)
    else:
        instance = _convert_to_method(method, None)
        if instance.name in SEARCH_METHODS and type(instance) is not type(
            _load_method(instance.name)
        ):
            raise UsageError(f"the method name {instance.name!r} is reserved for a built-in method")
    if model is None:
        return instance
    if method != "default":
        raise UsageError(f"a model requires the default method, not method={instance.name!r}")
    return _add_model(model)


@cache
def _add_model(model: ModelSpec) -> SearchMethod:
    return NeuralSearch.from_model(model)


@cache
def _load_method(name: str) -> SearchMethod:
    if name in SEARCH_METHODS:
        return _convert_to_method(resolve_name(SEARCH_METHODS[name]), name)
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return _convert_to_method(entry_point.load(), name)
    raise UsageError(f"no search method {name!r}; choose from {', '.join(list_search_methods())}")


def _convert_to_method(value: Any, name: str | None) -> SearchMethod:
    instance = value() if isinstance(value, type) else value
    if not (missing := [each for each in _REQUIRED_ATTRIBUTES if not hasattr(instance, each)]):
        return cast(SearchMethod, instance)
    if callable(instance):
        return EmbeddingMethod(instance, name=name)
    raise UsageError(
        f"invalid method of type {type(instance).__name__}: expected a name, a function from "
        f"samples to a vector, or an object that also has {', '.join(missing)}"
    )

// The active examples and filters of a search, each with a button that removes it.

import { formatCollectionName } from "../components/collections.js";
import { api } from "../core/api.js";
import { createBox, createIconButton, createTextButton } from "../core/dom.js";
import { abbreviatePath, formatTime } from "../core/format.js";
import { getParams, parseSegment } from "../core/router.js";
import { updateSearch } from "./search-params.js";

const EXAMPLE_LABELS = { like: "More like", unlike: "Less like" };
const FILTER_LABELS = {
  collection: "Collection",
  within: "Directory",
  category: "Category",
  kind: "Kind",
  bpm: "Tempo",
  key: "Key",
  note: "Note",
  min_duration: "Shortest",
  max_duration: "Longest",
};
const VALUE_FORMATTERS = {
  collection: formatCollectionName,
  within: abbreviatePath,
  min_duration: (value) => `${value} s`,
  max_duration: (value) => `${value} s`,
};

function createChip(name, value, label, text, removeLabel) {
  const remove = () =>
    updateSearch({
      [name]: getParams()
        .getAll(name)
        .filter((other) => other !== value),
    });
  const button = createIconButton("close", removeLabel, remove);
  return createBox(`li.chip.chip-${name}`, createBox("b", label), text, button);
}

function createExampleChip(name, value) {
  const { id, start, end } = parseSegment(value);
  const text = createBox("span.name", "…");
  api.getSound(id).then(
    (sound) => text.replaceChildren(sound.name + (end ? ` at ${formatTime(start, 1)}` : "")),
    () => text.replaceChildren("a missing sound"),
  );
  return createChip(name, value, EXAMPLE_LABELS[name], text, "Remove this example");
}

function createFilterChip(name, value) {
  const text = createBox("span.name", VALUE_FORMATTERS[name]?.(value) ?? value);
  return createChip(name, value, FILTER_LABELS[name], text, "Remove this filter");
}

export function createChips(params) {
  const mapParams = (labels, create) =>
    Object.keys(labels).flatMap((name) => params.getAll(name).map((value) => create(name, value)));
  const filterChips = mapParams(FILTER_LABELS, createFilterChip);
  const resetFilters = () =>
    updateSearch(Object.fromEntries(Object.keys(FILTER_LABELS).map((name) => [name, null])));
  return [
    ...mapParams(EXAMPLE_LABELS, createExampleChip),
    ...filterChips,
    filterChips.length > 1 && createBox("li", createTextButton("Reset filters", resetFilters)),
  ];
}

// Attribute values with their file counts. Selecting one filters by it.

import { api, createLatestTaskRunner } from "../core/api.js";
import { createBox, createElement, createTextButton, setChildren } from "../core/dom.js";
import { capitalize, formatNumber } from "../core/format.js";
import { updateSearch } from "./search-params.js";

const FACET_LABELS = {
  group: "Group",
  category: "Category",
  kind: "Kind",
  bpm: "Tempo",
  key: "Key",
  note: "Note",
};
const MAX_COLLAPSED_VALUES = 6;

/** A toggle that sets the parameter `name` to `value`. */
export function createFacetButton(name, value, label, count, isSelected) {
  return createElement(
    "button.facet",
    {
      name,
      value,
      title: value,
      ariaPressed: `${isSelected}`,
      onclick: () => updateSearch({ [name]: isSelected ? null : value }),
    },
    createBox("span.name", label),
    " ",
    createBox("span.count", formatNumber(count)),
  );
}

/** Replace the children, and move the focus to the new button with the same name and value. */
export function replaceKeepingFocus(parent, ...children) {
  const focused = parent.querySelector("button:focus");
  setChildren(parent, ...children);
  if (!focused) return;
  const isSame = ({ name, value }) => name === focused.name && value === focused.value;
  [...parent.querySelectorAll("button")].find(isSame)?.focus();
}

export function createSidebarSection(title, ...content) {
  return createElement("section", { ariaLabel: title }, createBox("h3", title), content);
}

export function createFacets() {
  const element = createBox("div.facets");
  // An invalid filter is reported once, by the results.
  const runLatest = createLatestTaskRunner(() => (loadedKey = null));
  const expandedNames = new Set();
  let [counts, filter, loadedKey] = [{}, {}, null];

  function createFacet(name) {
    // A group is a top-level category.
    const filterName = name === "group" ? "category" : name;
    const values = counts[name] ?? [];
    const mostFrequent = values
      .toSorted((a, b) => b.count - a.count)
      .slice(0, MAX_COLLAPSED_VALUES);
    const visible = values.filter(
      (entry) =>
        expandedNames.has(name) ||
        mostFrequent.includes(entry) ||
        entry.value === filter[filterName],
    );
    const toggle = () => {
      if (!expandedNames.delete(name)) expandedNames.add(name);
      render();
    };
    const toggleLabel = expandedNames.has(name) ? "Fewer" : `All ${values.length}`;
    if (!values.length) return null;
    return createSidebarSection(
      FACET_LABELS[name],
      visible.map(({ value, count }) => {
        const label = name === "bpm" ? `${Number.parseFloat(value)}s BPM` : capitalize(value);
        return createFacetButton(filterName, value, label, count, value === filter[filterName]);
      }),
      values.length > MAX_COLLAPSED_VALUES && createTextButton(toggleLabel, toggle, { name }),
    );
  }

  const render = () => replaceKeepingFocus(element, Object.keys(FACET_LABELS).map(createFacet));

  return {
    element,
    invalidate: () => (loadedKey = null),
    /** Count the files that pass `nextFilter`, unless those counts are already shown. */
    setFilter(nextFilter) {
      if (JSON.stringify(nextFilter) === loadedKey) return;
      [filter, loadedKey] = [nextFilter, JSON.stringify(nextFilter)];
      runLatest(async (guard, signal) => {
        counts = await guard(api.countFacets(filter, signal));
        render();
      });
    },
  };
}

// The search view's sidebar: collections, directories, facets, durations and ranking options.

import { formatCollectionName, onCollectionsChanged } from "../components/collections.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import { createBox, createElement, createField, createSelect } from "../core/dom.js";
import { capitalize } from "../core/format.js";
import { showError } from "../core/notifications.js";
import { createDirectoryTree } from "./directory-tree.js";
import {
  createFacetButton,
  createFacets,
  createSidebarSection,
  replaceKeepingFocus,
} from "./facets.js";
import { createParamInput, updateSearch } from "./search-params.js";

const PER_FILE_OPTIONS = [
  ["", "The best one"],
  ["3", "Up to 3"],
  ["10", "Up to 10"],
];

function createCollectionList() {
  const element = createBox("div");
  const runLatest = createLatestTaskRunner(showError);
  let [collections, selectedName] = [[], undefined];
  const render = () =>
    replaceKeepingFocus(
      element,
      collections.map(({ name, files }) =>
        createFacetButton(
          "collection",
          name,
          formatCollectionName(name),
          files,
          name === selectedName,
        ),
      ),
    );
  const refresh = () =>
    runLatest(async (guard) => {
      collections = await guard(api.listCollections());
      render();
    });
  onCollectionsChanged(refresh);
  return {
    element,
    refresh,
    setSelectedName(name) {
      selectedName = name;
      render();
    },
  };
}

export function createSidebar({ aspects }) {
  const [collections, tree, facets] = [
    createCollectionList(),
    createDirectoryTree(),
    createFacets(),
  ];
  const onchange = ({ target }) => updateSearch({ [target.name]: target.value });
  const focusRadios = ["", ...aspects].map((value) =>
    createElement("input", { type: "radio", name: "focus", value, onchange }),
  );
  const [minDuration, maxDuration] = ["min_duration", "max_duration"].map((name) =>
    createParamInput(name, { type: "number", min: 0, step: "any", placeholder: "any" }),
  );
  const perFile = createSelect(PER_FILE_OPTIONS, { name: "per_file", onchange });
  const rankingOptions = createBox(
    "div.ranking-options",
    createBox(
      "fieldset.focus-selector",
      createBox("legend", "Focus on"),
      focusRadios.map((radio) =>
        createBox("label", radio, capitalize(radio.value || "everything")),
      ),
    ),
    createField("Hits in one file", perFile),
  );
  const wideLayout = matchMedia("(min-width: 60rem)");
  const element = createElement(
    "details.sidebar",
    { open: wideLayout.matches },
    createBox("summary", "Directories and filters"),
    createBox(
      "div.sidebar-content",
      createSidebarSection("Collections", collections.element),
      createSidebarSection("Directories", tree.element),
      rankingOptions,
      createBox(
        "div.field-pair",
        createField("Shortest (s)", minDuration.input),
        createField("Longest (s)", maxDuration.input),
      ),
      facets.element,
    ),
  );
  wideLayout.onchange = () => {
    element.open = wideLayout.matches;
  };

  function selectNextFocus() {
    const index = focusRadios.findIndex((radio) => radio.checked);
    if (!rankingOptions.hidden) focusRadios[(index + 1) % focusRadios.length].click();
  }

  return {
    element,
    setFacetFilter: facets.setFilter,
    shortcuts: [{ keys: ["f"], run: selectNextFocus }],
    refresh() {
      collections.refresh();
      tree.refresh();
      facets.invalidate();
    },
    render(params, { examples, filter }) {
      for (const radio of focusRadios) radio.checked = radio.value === (params.get("focus") ?? "");
      perFile.value = params.get("per_file") ?? "";
      rankingOptions.hidden = !examples.length;
      minDuration.render(params);
      maxDuration.render(params);
      collections.setSelectedName(filter.collection);
      tree.setSelectedPath(filter.within[0]);
    },
  };
}

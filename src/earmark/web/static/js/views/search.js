// The search view: the search box, the query, the sidebar, the map and the results.

import { createRecordButton, createUploadButton } from "../components/audio-input.js";
import { onCollectionsChanged } from "../components/collections.js";
import { createWaveformEditor } from "../components/waveform-editor.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import {
  createBox,
  createElement,
  createIcon,
  createIconButton,
  createTextButton,
  setChildren,
} from "../core/dom.js";
import { getParams, navigate, parseSegment, serializeSegment } from "../core/router.js";
import { createChips } from "./chips.js";
import { createSidebar } from "./filters.js";
import { createMap } from "./map.js";
import { createMatchDetails } from "./match-details.js";
import { createResults } from "./results.js";
import { createParamInput, parseSearchParams, searchWithExample } from "./search-params.js";

function selectQueryRange(range, mergeKey) {
  const { id } = parseSegment(getParams().get("q"));
  navigate("search", { q: serializeSegment({ ...range, id }) }, { mergeKey });
}

function toggleMap() {
  navigate("search", { map: getParams().has("map") ? null : "1" }, { keepState: true });
}

export function createSearchView(capabilities) {
  const searchBox = createParamInput(
    "words",
    {
      ariaLabel: "Search",
      placeholder: "Search names and tags, or describe a sound: glass breaking",
    },
    ["match", "text"],
  );
  const upload = createUploadButton(capabilities.max_upload, ({ id }) =>
    searchWithExample(id, { resetParams: element.hidden }),
  );
  const recorder = createRecordButton(upload.uploadFile);
  const mapButton = createElement("button", { onclick: toggleMap }, createIcon("map"), "Map");
  const useAllButton = createTextButton("Use all", () => selectQueryRange(null));
  const editor = createWaveformEditor({
    onSelect: selectQueryRange,
    buttons: [
      useAllButton,
      createIconButton("close", "Clear the query", () => searchWithExample(null)),
    ],
  });
  const dropHint = createBox(
    "p.drop-hint",
    createBox("b", "Drop a sound anywhere"),
    " to find the ones that sound like it.",
  );
  const chips = createElement("ul.chips", { ariaLabel: "Examples and filters" });
  const sidebar = createSidebar(capabilities);
  const map = createMap(searchWithExample);
  const matchDetails = createMatchDetails();
  const results = createResults((filter) => {
    sidebar.setFacetFilter(filter);
    map.setFilter(filter);
    renderSelection();
  });
  const element = createBox(
    "div.view.search-view",
    createBox(
      "div.input-bar",
      createBox("div.search-box", createIcon("search"), searchBox.input),
      upload.elements,
      recorder.element,
      mapButton,
    ),
    sidebar.element,
    map.element,
    createBox("div.search-content", dropHint, editor.element, chips, results.element),
    matchDetails.element,
  );
  // The results report a query that cannot be loaded.
  const runLatestQuery = createLatestTaskRunner(() => editor.setSound(null));
  let search;

  /** Update what depends on both the parameters and the loaded hits. */
  function renderSelection() {
    const hits = results.list.getRows().map(({ sound }) => sound);
    const explainedHit = hits.find((hit) => serializeSegment(hit) === getParams().get("why"));
    matchDetails.setHit(element.hidden ? null : explainedHit, search);
    map.setMarkers(search.examples, search.examples.length || search.words ? hits : []);
  }

  function render(params) {
    search = parseSearchParams(params);
    const { query } = search.ranking;
    if (results.setSearch(search) === false) renderSelection();
    else if (!params.has("why")) matchDetails.setHit(null);
    sidebar.render(params, search);
    searchBox.render(params);
    dropHint.hidden = Boolean(search.examples.length || search.words || search.text);
    useAllButton.hidden = !query?.end;
    mapButton.ariaPressed = `${params.has("map")}`;
    map.setVisible(params.has("map"));
    setChildren(chips, createChips(params));
    runLatestQuery(async (guard) =>
      editor.setSound(query && (await guard(api.getSound(query.id))), query),
    );
  }

  onCollectionsChanged(({ id }) => {
    // A row whose file leaves the listed collection stays until the next search, to allow an undo.
    if (!id) results.invalidate();
  });
  editor.setSound(null);
  sidebar.refresh();

  const runRowAction = (key) => results.list.getSelectedRow()?.runAction(key);
  return {
    element,
    render,
    uploadFile: upload.uploadFile,
    invalidate(isPartial) {
      sidebar.refresh();
      if (!isPartial) map.invalidate();
      // Mid-scan, a list that is being auditioned is not reordered.
      if (!isPartial || !results.list.getSelectedRow()) results.invalidate();
    },
    leave() {
      matchDetails.setHit(null);
      recorder.cancelRecording();
    },
    shortcuts: [
      ...results.list.createShortcuts(editor.togglePlayback),
      { keys: ["/"], label: "search", run: () => searchBox.input.focus() },
      { keys: ["t", "e"], run: () => searchBox.input.focus() },
      { keys: ["q"], label: "query", run: editor.togglePlayback },
      { keys: ["Enter"], label: "search with", run: runRowAction },
      { keys: ["+", "-"], label: "like, unlike", run: runRowAction },
      { keys: ["="], run: () => runRowAction("+") },
      { keys: ["s"], label: "favourite", run: runRowAction },
      { keys: ["w"], label: "why", run: runRowAction },
      { keys: ["p", "d", "c", "a", "i"], run: runRowAction },
      { keys: ["m"], label: "map", run: toggleMap },
      ...editor.shortcuts,
      ...sidebar.shortcuts,
      upload.shortcut,
      recorder.shortcut,
    ],
  };
}

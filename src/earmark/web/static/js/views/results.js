// The search view's result list, with its caption, sort controls and paging.

import { onCollectionsChanged } from "../components/collections.js";
import { createList } from "../components/list.js";
import { createEmptyState, createErrorMessage } from "../components/messages.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import {
  createBox,
  createElement,
  createIconButton,
  createSelect,
  createTextButton,
  setChildren,
} from "../core/dom.js";
import { formatNumber, joinDetails } from "../core/format.js";
import { runWithErrorToast } from "../core/notifications.js";
import { navigate, saveHistoryState } from "../core/router.js";
import { isScanning } from "../core/tasks.js";
import { createHitRow } from "./hit-row.js";
import {
  fetchResultGroups,
  MAX_HITS,
  MAX_LISTED_FILES,
  parseSort,
  SORT_KEYS,
} from "./result-groups.js";
import { updateSearch } from "./search-params.js";

const ROW_HEIGHT_PIXELS = 52;
// New rows wait this long for their waveforms, so that they are usually painted once.
const RENDER_TIMEOUT_MS = 60;

async function createNoResultsMessage(groups) {
  if (isScanning())
    return createEmptyState(
      "A scan is running",
      "Sounds appear here as soon as they are analyzed.",
    );
  if ((await api.listDirectories(null)).some(({ files }) => files))
    return createEmptyState("Nothing found", "Try fewer words or filters.", groups.at(-1).note);
  return createEmptyState(
    "The library is empty",
    "Add a directory of sounds. Its files are read, and never changed.",
    createElement("a.button.primary", { href: "#/library" }, "Add a directory"),
  );
}

/** `onLoaded(filter)` is called after each search, with the filter for facets and the map. */
export function createResults(onLoaded) {
  const list = createList("Hits", (selectedIndex) => saveHistoryState({ selectedIndex }));
  const caption = createElement("h2.caption", { ariaLive: "polite" });
  const message = createBox("div");
  const sortOptions = Object.entries(SORT_KEYS).map(([key, { label }]) => [key, label]);
  const sortSelect = createSelect([["", "Relevance"], ...sortOptions], {
    ariaLabel: "Sort by",
    onchange: () => updateSearch({ sort: sortSelect.value }),
  });
  const reverseButton = createIconButton("arrow", "Descending order", () =>
    updateSearch({ sort: (parseSort(search.sort).descending ? "" : "-") + sortSelect.value }),
  );
  const moreButton = createTextButton("Show more", showMore, { hidden: true });
  const footer = createBox("p.details");
  const element = createBox(
    "section.results",
    createBox("div.results-header", caption, sortSelect, reverseButton),
    message,
    list.element,
    createBox("div.list-footer", moreButton, footer),
  );
  const runLatest = createLatestTaskRunner((error) => {
    // A failed search is retried the next time that it is requested.
    loadedKey = null;
    render([], "", createErrorMessage(error));
  });
  let [search, loadedKey, isListing] = [null, null, false];
  let rowsByKey = new Map();
  // A listing extends itself as it is scrolled; more hits cost a new search, so they need a click.
  new IntersectionObserver(([entry]) => entry.isIntersecting && isListing && showMore(), {
    rootMargin: "300px",
  }).observe(moreButton);
  onCollectionsChanged(({ id, isFavorite }) => {
    for (const row of list.getRows()) if (row.sound.id === id) row.setFavorite(isFavorite);
  });

  function showMore() {
    navigate("search", { top: 2 * search.top }, { keepState: true, replace: true });
  }

  function render(rows, title, notice) {
    list.setRows(rows, history.state?.selectedIndex);
    setChildren(message, notice);
    caption.textContent = title;
    footer.textContent = "";
    moreButton.hidden = true;
    element.ariaBusy = "false";
  }

  /** Show or hide, under `row`, the other hits that `request` has in its file. */
  async function toggleOtherHits(row, request) {
    const { path, start, more } = row.sound;
    const children = [];
    if (!row.children?.length) {
      const top = Math.min(MAX_HITS, more + (request.per_file ?? 1));
      const { hits } = await api.searchSounds({ ...request, within: [path], top, per_file: top });
      const listed = list.getRows().map(({ sound }) => sound);
      const isListed = (hit) =>
        listed.some(({ id, start }) => id === hit.id && start === hit.start);
      const others = hits.filter((hit) => hit.start !== start && !isListed(hit));
      for (const hit of others.sort((a, b) => a.start - b.start)) {
        children.push(createHitRow(hit, { canExplain: search.examples.length > 0 }));
        children.at(-1).element.classList.add("child");
      }
    }
    const rows = list.getRows().filter((other) => !row.children?.includes(other));
    row.children = children;
    row.expander.ariaExpanded = `${children.length > 0}`;
    list.setRows(rows.flatMap((other) => (other === row ? [row, ...children] : other)));
  }

  /** Reuse the row of an unchanged hit, so that a refresh keeps its selection and playback. */
  function getRow({ hit, group }, nextRowsByKey) {
    const key = JSON.stringify([
      { ...hit, favorite: null },
      { ...group.request, top: null },
    ]);
    const row =
      rowsByKey.get(key) ??
      createHitRow(hit, {
        canExplain: search.examples.length > 0,
        onExpand: () => runWithErrorToast(() => toggleOtherHits(row, group.request)),
      });
    row.setFavorite(hit.favorite);
    nextRowsByKey.set(key, row);
    return row;
  }

  async function loadResults(guard, signal) {
    element.ariaBusy = "true";
    const result = await guard(fetchResultGroups(search, signal));
    const groups = result.groups.filter(({ hits }) => hits.length);
    const entries = groups.flatMap((group) => group.hits.map((hit) => ({ hit, group })));
    const nextRowsByKey = new Map();
    const visibleHeight = innerHeight - Math.max(0, element.getBoundingClientRect().top);
    const visibleCount = Math.max(0, Math.ceil(visibleHeight / ROW_HEIGHT_PIXELS));
    const rows = entries.slice(0, visibleCount).map((entry) => getRow(entry, nextRowsByKey));
    const waveformsLoaded = Promise.all(rows.map((row) => row.loadWaveform()));
    // Yielding sends the waveform request before the remaining rows are built.
    await guard(Promise.resolve());
    rows.push(...entries.slice(visibleCount).map((entry) => getRow(entry, nextRowsByKey)));
    const timeout = new Promise((resolve) => setTimeout(resolve, RENDER_TIMEOUT_MS));
    await guard(Promise.race([waveformsLoaded, timeout]));
    const notice = !rows.length && (await guard(createNoResultsMessage(result.groups)));

    rowsByKey = nextRowsByKey;
    for (const row of rows) delete row.element.dataset.heading;
    if (groups[1]) rows[groups[0].hits.length].element.dataset.heading = groups[1].title;
    const title = rows.length ? joinDetails(groups[0].title, isScanning() && "still scanning") : "";
    render(
      rows.flatMap((row) => [row, ...(row.children ?? [])]),
      title,
      notice,
    );
    isListing = result.groups.length === 1 && !result.groups[0].request;
    moreButton.hidden = !groups.some(({ hasMore }) => hasMore);
    if (isListing && moreButton.hidden && result.groups[0].total > MAX_LISTED_FILES)
      footer.textContent = `These are the first ${formatNumber(rows.length)}. Filter or sort to see others.`;
    list.prefetchNeighbors([0, 1]);
    await onLoaded(result.filter);
  }

  return {
    element,
    list,
    invalidate: () => (loadedKey = null),
    /** Load the results of `nextSearch`. Returns false if they are already shown or loading. */
    setSearch(nextSearch) {
      search = nextSearch;
      const { sort, descending = false } = parseSort(search.sort);
      const isRanked = Boolean(search.examples.length || search.words || search.text);
      sortSelect.options[0].hidden = !isRanked;
      sortSelect.value = sort ?? (isRanked ? "" : "name");
      reverseButton.ariaPressed = `${descending}`;
      reverseButton.disabled = !sortSelect.value;
      if (JSON.stringify(search) === loadedKey) return false;
      loadedKey = JSON.stringify(search);
      runLatest(loadResults);
      return true;
    },
  };
}

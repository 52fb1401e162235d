// The search view's URL parameters, and the inputs that edit them.

import { isPartialHit } from "../components/row.js";
import { createElement, debounce } from "../core/dom.js";
import { navigate, parseSegment, serializeSegment } from "../core/router.js";

const PAGE_SIZE = 30;
const FACET_NAMES = ["category", "kind", "bpm", "key", "note"];
const TYPING_DELAY_MS = 200;

/** Parse the parameters into the parts of the API's requests. */
export function parseSearchParams(params) {
  const getText = (name) => params.get(name) || undefined;
  const getNumber = (name) => (params.get(name) ? Number(params.get(name)) : undefined);
  const getWords = (name) =>
    /[\p{L}\p{N}]/u.test(getText(name) ?? "") ? getText(name) : undefined;
  const [like, unlike] = ["like", "unlike"].map((name) => params.getAll(name).map(parseSegment));
  const query = parseSegment(params.get("q"));
  return {
    /** The examples that hits should resemble. */
    examples: query ? [query, ...like] : like,
    /** From the search box: matched against names and tags, and used as a description. */
    words: getWords("words"),
    /** A description only. */
    text: getWords("text"),
    sort: getText("sort"),
    top: getNumber("top") ?? PAGE_SIZE,
    ranking: { query, like, unlike, focus: getText("focus"), per_file: getNumber("per_file") },
    filter: {
      match: getWords("match"),
      within: params.getAll("within"),
      collection: getText("collection"),
      min_duration: getNumber("min_duration"),
      max_duration: getNumber("max_duration"),
      ...Object.fromEntries(FACET_NAMES.map((name) => [name, getText(name)])),
    },
  };
}

/** Change parameters, and return to the first page of results. */
export function updateSearch(changes, options) {
  navigate("search", { ...changes, top: null }, options);
}

/** Replace the query and its refinements with `example`, a serialized segment or null. */
export function searchWithExample(example, options) {
  const refinements = ["like", "unlike", "words", "text", "sort", "why"];
  updateSearch(
    { ...Object.fromEntries(refinements.map((name) => [name, null])), q: example },
    options,
  );
  scrollTo(0, 0);
}

/** Serialize a hit as an example: its range, or its file if the range covers that. */
export const serializeExample = (hit) => serializeSegment(isPartialHit(hit) ? hit : { id: hit.id });

/** An input that is bound to the parameter `name`. Editing it deletes the parameters `aliases`. */
export function createParamInput(name, properties, aliases = []) {
  const input = createElement("input", { name, type: "search", maxLength: 500, ...properties });

  function commit() {
    commitSoon.cancel();
    if (!input.checkVisibility()) return;
    const deletions = Object.fromEntries(aliases.map((alias) => [alias, null]));
    updateSearch({ ...deletions, [name]: input.value.trim() }, { mergeKey: name });
  }

  const commitSoon = debounce(commit, TYPING_DELAY_MS);
  input.addEventListener("input", commitSoon);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") commit();
  });
  addEventListener("popstate", commitSoon.cancel);
  return {
    input,
    /** Show the parameter's value, unless that would discard text that is being typed. */
    render(params) {
      const value = [name, ...aliases].flatMap((key) => params.getAll(key)).join(" ");
      if (!commitSoon.isPending() && input.value.trim() !== value) input.value = value;
    },
  };
}

// Turns a parsed search into API requests, and their responses into groups of results.

import { api } from "../core/api.js";
import { formatCount } from "../core/format.js";

export const [MAX_HITS, MAX_LISTED_FILES] = [500, 2000];
const SEMITONES = { C: 0, D: 2, E: 4, F: 5, G: 7, A: 9, B: 11 };

/** The number of semitones from C0 to a note such as `F#3`. */
function getSemitone(note) {
  const [, letter, accidental, octave] = note.match(/^([A-G])([#b]?)(-?\d+)/);
  return 12 * Number(octave) + SEMITONES[letter] + ({ "#": 1, b: -1 }[accidental] ?? 0);
}

/** The label of each sort key, and its value for a hit. The server sorts listings alike. */
export const SORT_KEYS = {
  name: { label: "Name", getValue: (hit) => hit.name.toLowerCase() },
  duration: { label: "Duration", getValue: (hit) => hit.duration },
  added: { label: "Date added", getValue: (hit) => Number(hit.id) },
  kind: { label: "Kind", getValue: (hit) => hit.attributes.kind },
  bpm: { label: "Tempo", getValue: (hit) => hit.attributes.bpm },
  key: { label: "Key", getValue: (hit) => hit.attributes.key },
  note: {
    label: "Note",
    getValue: ({ attributes }) => attributes.root_note && getSemitone(attributes.root_note),
  },
  loudness: { label: "Loudness", getValue: (hit) => hit.attributes.loudness_lufs },
};

/** Split the parameter `sort`, where a leading `-` means descending. */
export function parseSort(text = "") {
  const key = text.replace(/^-/, "");
  return Object.hasOwn(SORT_KEYS, key) ? { sort: key, descending: key !== text } : {};
}

/** Hits without a value come last in both directions. */
function sortHits(hits, sortText) {
  const { sort, descending } = parseSort(sortText);
  if (!sort) return hits;
  return hits.toSorted((first, second) => {
    const [a, b] = [first, second].map(SORT_KEYS[sort].getValue);
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return (descending ? -1 : 1) * (Number(a > b) - Number(a < b));
  });
}

async function fetchListing({ sort }, filter, limit, signal) {
  const request = { ...filter, ...parseSort(sort), limit: Math.min(limit, MAX_LISTED_FILES) };
  const { total, files } = await api.browseFiles(request, signal);
  const hasMore = limit < Math.min(total, MAX_LISTED_FILES);
  return { hits: files, total, hasMore, title: formatCount(total, "sound") };
}

async function fetchRanking({ ranking, sort }, options, limit, signal) {
  const request = { ...ranking, ...options, top: Math.min(limit, MAX_HITS) };
  const { hits } = await api.searchSounds(request, signal);
  const title = hits.every((hit) => hit.verdict === "distant")
    ? "Nothing is close. These are the nearest"
    : formatCount(hits.length, "hit");
  const hasMore = hits.length === request.top && limit < MAX_HITS;
  return { hits: sortHits(hits, sort), request, hasMore, title };
}

/**
 * Resolve to `{groups, filter}`. Words give two groups, the matches in names and tags and the
 * matches by description; any other search gives one. `filter` selects the files to count and map.
 */
export async function fetchResultGroups(search, signal) {
  const { examples, words, text, filter, top } = search;
  const { min_duration: min, max_duration: max } = filter;
  if (min > max) throw new Error(`Shortest (${min} s) must not be more than Longest (${max} s).`);
  const fetchGroup = (options, limit) =>
    examples.length || options.text
      ? fetchRanking(search, options, limit, signal)
      : fetchListing(search, options, limit, signal);
  if (!words) return { groups: [await fetchGroup({ ...filter, text }, top)], filter };

  // The last word may be incomplete.
  const nameFilter = { ...filter, match: words.replace(/[\p{L}\p{N}]$/u, "$&*") };
  const [byName, byDescription] = await Promise.all([
    fetchGroup(nameFilter, Math.ceil(top / 2)),
    fetchGroup({ ...filter, text: words }, top).catch((error) => {
      // Words that the text encoder does not know can still match names.
      if (error.status !== 400) throw error;
      return {
        hits: [],
        note: "To describe a sound in any words, turn on sound recognition in the Library view.",
      };
    }),
  ]);
  const listedIds = new Set(byName.hits.map(({ id }) => id));
  const hits = byDescription.hits.filter(({ id }) => !listedIds.has(id));
  const groups = [
    { ...byName, title: `${byName.title} with these words in a name or tag` },
    { ...byDescription, hits, title: `Sounds like “${words}”` },
  ];
  return { groups, filter: byName.hits.length ? nameFilter : filter };
}

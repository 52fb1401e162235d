// Client for the server's JSON API, which /openapi.json describes.

/**
 * @typedef {{start: number, end: number}} TimeRange Seconds in the original file.
 * @typedef {{id: string, start?: number, end?: number}} Segment A sound, or a range of it.
 * @typedef {object} Sound A library file or an upload.
 * @property {string} id
 * @property {string} name
 * @property {number} duration
 * @property {string | null} path
 * @property {string | null} folder
 * @property {string} description
 * @property {boolean} offline
 * @property {boolean} modified
 * @property {Record<string, any>} attributes
 * @property {{name: string, group: string, confidence: number}[]} categories
 * @property {boolean} favorite
 * @typedef {object} Scores
 * @property {number} score
 * @property {number} relevance
 * @property {string | null} verdict
 * @property {Record<string, number>} factors
 * @property {Record<string, number>} aspects
 * @property {number} more
 * @property {string[]} copy_paths
 * @typedef {Sound & Partial<TimeRange & Scores>} Hit A search hit, or a file from a listing.
 * @typedef {TimeRange & {lows: number[], highs: number[]}} WaveformPeaks
 */

export const SAMPLE_RATE = 48000;
export const THUMBNAIL_WIDTH = 240;
const MAX_BATCH_SIZE = 50;

/** The label of the control behind each request field, for error messages. */
const FIELD_LABELS = {
  min_duration: "Shortest",
  max_duration: "Longest",
  per_file: "Hits in one file",
  bpm: "Tempo",
  top: "The number of hits",
  match: "The search text",
  text: "The search text",
  start: "Start",
  end: "End",
  length: "Length",
  loudness: "Loudness",
};

export class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if there was no response. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Reword `min_duration: must be at least 0` as `Shortest must be at least 0`. */
function replaceFieldNames(message) {
  return message
    .replace(/^(?:\w+\.)*(\w+): (?=must)/, (_, name) => `${FIELD_LABELS[name] ?? name} `)
    .replace(/\b(min_duration|max_duration|per_file)\b/g, (name) => FIELD_LABELS[name]);
}

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new ApiError("The server does not respond. Is “earmark serve” still running?", 0);
  });
  if (response.ok) return response;
  const { status } = response;
  const { error } = await response.json().catch(() => ({}));
  const fallback = `The server failed with status ${status}; see its terminal.`;
  throw new ApiError(error ? replaceFieldNames(error) : fallback, status);
}

async function fetchJson(url, options) {
  return (await sendRequest(url, options)).json();
}

function postJson(url, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return fetchJson(url, { method: "POST", headers, body: JSON.stringify(body), signal });
}

export function buildUrl(path, parameters = {}) {
  const entries = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return `/api/${path}?${new URLSearchParams(entries)}`;
}

export function buildSoundUrl(id, resource, parameters = {}) {
  return buildUrl(`sounds/${encodeURIComponent(id)}/${resource}`, parameters);
}

const caches = [];

/** Drop every cached response. Call this whenever files may have changed. */
export function clearCaches() {
  for (const cache of caches) cache.clear();
}

/** Wrap `load(key)` in an LRU cache of `maxSize` promises. Rejected ones are evicted. */
function memoizeLru(maxSize, load) {
  const cache = new Map();
  caches.push(cache);
  return (key, ...rest) => {
    const promise = cache.get(key) ?? load(key, ...rest);
    promise.catch(() => cache.delete(key));
    cache.delete(key);
    cache.set(key, promise);
    if (cache.size > maxSize) cache.delete(cache.keys().next().value);
    return promise;
  };
}

const decoder = new OfflineAudioContext(2, 1, SAMPLE_RATE);
const fetchCachedJson = memoizeLru(600, (url) => fetchJson(url));
const fetchAudioBuffer = memoizeLru(40, async (url) =>
  decoder.decodeAudioData(await (await sendRequest(url)).arrayBuffer()),
);

let batch;

/** A request costs more than a short file's peaks, so calls in one microtask share a request. */
const fetchThumbnail = memoizeLru(600, async (url, id) => {
  if (!batch || batch.ids.length === MAX_BATCH_SIZE) {
    const ids = [];
    const response = Promise.resolve().then(() => {
      batch = null;
      return fetchJson(`/api/waveforms?width=${THUMBNAIL_WIDTH}&id=${ids.join("&id=")}`);
    });
    batch = { ids, response };
  }
  const index = batch.ids.push(id) - 1;
  // A batch has null for a failure; the single request gives the reason.
  return (await batch.response)[index] ?? fetchJson(url);
});

export const api = {
  getCapabilities: () => fetchJson("/api/abilities"),
  getStatus: () => fetchJson("/api/library"),
  getTasks: () => fetchJson("/api/work"),
  startTask: (name, parameters) => postJson(buildUrl(`work/${name}`, parameters)),
  cancelTask: (name) => fetchJson(`/api/work/${name}`, { method: "DELETE" }),
  addDirectory: (path) => postJson("/api/directories", { path }),
  removeDirectory: (path) => fetchJson(buildUrl("directories", { path }), { method: "DELETE" }),
  listDirectories: (parent) => fetchCachedJson(buildUrl("directories", { parent })),
  completePath: (prefix, signal) => fetchJson(buildUrl("path-completions", { prefix }), { signal }),
  listDuplicates: (offset) => fetchJson(buildUrl("duplicates", { offset })),
  listCollections: (id) => fetchJson(buildUrl("collections", { id })),
  editCollection: (operation, body) => postJson(`/api/collections/${operation}`, body),
  /** @returns {Promise<{hits: Hit[]}>} */
  searchSounds: (request, signal) => postJson("/api/search", request, signal),
  /** @returns {Promise<{total: number, files: Sound[]}>} */
  browseFiles: (request, signal) => postJson("/api/browse", request, signal),
  countFacets: (filter, signal) => postJson("/api/facets", filter, signal),
  getMap: (filter, signal) => postJson("/api/map", filter, signal),
  compareSounds: (request, signal) => postJson("/api/compare", request, signal),
  /** @returns {Promise<Sound>} */
  uploadFile: (file) =>
    fetchJson(buildUrl("uploads", { name: file.name }), { method: "POST", body: file }),
  /** @returns {Promise<Sound>} */
  getSound: (id) => fetchCachedJson(`/api/sounds/${encodeURIComponent(id)}`),
  /** @returns {Promise<WaveformPeaks>} */
  getWaveform: (id, options) => fetchCachedJson(buildSoundUrl(id, "waveform", options)),
  /** @returns {Promise<WaveformPeaks>} */
  getThumbnail: (id) =>
    fetchThumbnail(buildSoundUrl(id, "waveform", { width: THUMBNAIL_WIDTH }), id),
  getSpectrogram: (id, options, signal) =>
    fetchJson(buildSoundUrl(id, "spectrogram", options), { signal }),
  getSummary: (id, length) => fetchCachedJson(buildSoundUrl(id, "summary", { length })),
  /** @returns {Promise<AudioBuffer>} */
  getAudio: (id, start, end) => fetchAudioBuffer(buildSoundUrl(id, "audio", { start, end })),
  sendRequest,
};

/**
 * Return `run(task)`, where each call aborts the previous task. A task receives
 * `guard(promise)`, which rejects once the task is aborted, and the `AbortSignal`.
 * `onError` is called only for the latest task.
 */
export function createLatestTaskRunner(onError) {
  let controller;
  return async (task) => {
    controller?.abort();
    controller = new AbortController();
    const { signal } = controller;
    try {
      await task?.((promise) => promise.finally(() => signal.throwIfAborted()), signal);
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
  };
}

// Hash router. A view's state is in the URL, `#/view?name=value`, so Back and reload work.

let dispatchRoute;

export function getParams() {
  return new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
}

/** Call `listener(viewName, params)` now and on every navigation. The first view is the default. */
export function startRouter(viewNames, listener) {
  dispatchRoute = () => {
    const name = location.hash.slice(2).split("?")[0];
    listener(viewNames.includes(name) ? name : viewNames[0], getParams());
  };
  addEventListener("popstate", dispatchRoute);
  dispatchRoute();
}

/**
 * Show `view` with `changes` applied to the parameters: an empty value deletes a parameter, and
 * an array repeats it. Consecutive calls with the same `mergeKey`, as from typing, share one
 * history entry, and `replace` adds none. `keepState` carries `history.state` over, and
 * `resetParams` drops all other parameters.
 */
export function navigate(view, changes, options = {}) {
  const { mergeKey, keepState = false, resetParams = false, replace = false } = options;
  const params = resetParams ? new URLSearchParams() : getParams();
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values].flat()) if (value) params.append(name, value);
  }
  const url = `#/${view}?${params}`;
  const shouldReplace =
    replace || url === location.hash || (mergeKey && history.state?.mergeKey === mergeKey);
  const state = { ...(keepState && history.state), mergeKey };
  history[shouldReplace ? "replaceState" : "pushState"](state, "", url);
  dispatchRoute();
}

/** Merge `state` into the current history entry. */
export function saveHistoryState(state) {
  history.replaceState({ ...history.state, ...state }, "");
}

/**
 * Encode a sound as `12`, or a range of it as `12_0.5_1.25`.
 * @param {import("./api.js").Segment} segment
 */
export function serializeSegment({ id, start, end }) {
  return end == null ? id : [id, ...[start, end].map((time) => Number(time.toFixed(3)))].join("_");
}

/** @returns {import("./api.js").Segment | null} */
export function parseSegment(text) {
  if (!text) return null;
  const [id, start, end] = text.split("_");
  return end ? { id, start: Number(start), end: Number(end) } : { id };
}

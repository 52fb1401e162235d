// Polls the server's background tasks, and announces changes to the library.

import { api, clearCaches } from "./api.js";
import { formatBytes, formatNumber } from "./format.js";

const TASK_LABELS = {
  preparation: "Loading the index",
  scan: "Scanning",
  removal: "Removing",
  duplicates: "Comparing",
  download: "Downloading the model",
  map: "Computing the map",
};
const LIBRARY_WRITERS = ["scan", "removal", "download"];
const [POLL_INTERVAL_MS, RETRY_INTERVAL_MS] = [300, 1000];
// While a scan adds files, views refresh at most this often.
const SCAN_REFRESH_INTERVAL_MS = 3000;

const taskListeners = [];
const changeListeners = [];
let tasks, timer;
let requestCount = 0;
let lastRefresh = { time: 0, done: 0 };

export const isBusy = (task) => task?.phase === "waiting" || task?.phase === "running";
export const isScanning = () => isBusy(tasks?.scan);

/**
 * Call `listener(tasks, finishedNames, error)` after each poll. `error` is set if the poll failed,
 * and `tasks` is then the last known state, if any.
 */
export function onTasksPolled(listener) {
  taskListeners.push(listener);
  if (tasks) listener(tasks, []);
}

/** Call `listener(isPartial)` when files may have changed. `isPartial` is true mid-scan. */
export function onLibraryChanged(listener) {
  changeListeners.push(listener);
}

export function notifyLibraryChanged(isPartial = false) {
  clearCaches();
  for (const listener of changeListeners) listener(isPartial);
}

export function formatTaskProgress(name, { phase, done, total }) {
  if (phase === "waiting") return "Waiting for another task…";
  const format = name === "download" ? formatBytes : formatNumber;
  return TASK_LABELS[name] + (total ? ` ${format(done)} of ${format(total)}` : "…");
}

/** Adopt the task states in which `request` results, and poll while any task is busy. */
export async function trackTasks(request) {
  const requestNumber = ++requestCount;
  clearTimeout(timer);
  try {
    const response = await request;
    // Responses can arrive out of order; only the latest request's state is current.
    if (requestNumber === requestCount) updateTasks(response);
  } catch (error) {
    if (requestNumber === requestCount) timer = setTimeout(pollTasks, RETRY_INTERVAL_MS);
    throw error;
  }
}

export function pollTasks() {
  return trackTasks(api.getTasks()).catch((error) => {
    for (const listener of taskListeners) listener(tasks, [], error);
  });
}

function updateTasks(next) {
  const finished = Object.keys(next).filter(
    (name) => tasks && tasks[name].runs !== next[name].runs,
  );
  tasks = next;
  if (Object.values(tasks).some(isBusy)) timer = setTimeout(pollTasks, POLL_INTERVAL_MS);
  for (const listener of taskListeners) listener(tasks, finished);
  const now = { time: performance.now(), done: tasks.scan.done };
  const isRefreshDue =
    isScanning() &&
    now.done !== lastRefresh.done &&
    now.time - lastRefresh.time > SCAN_REFRESH_INTERVAL_MS;
  if (finished.some((name) => LIBRARY_WRITERS.includes(name))) notifyLibraryChanged();
  else if (isRefreshDue) {
    lastRefresh = now;
    notifyLibraryChanged(true);
  }
}

// The application shell: view switching, file drops, task status and preferences.

import { api } from "./core/api.js";
import { createIconButton } from "./core/dom.js";
import { capitalize } from "./core/format.js";
import { runWithErrorToast, showError } from "./core/notifications.js";
import { setLoopingEnabled, setVolume, stopPlayback } from "./core/player.js";
import { getParams, startRouter } from "./core/router.js";
import { setShortcuts } from "./core/shortcuts.js";
import {
  formatTaskProgress,
  isScanning,
  notifyLibraryChanged,
  onLibraryChanged,
  onTasksPolled,
  pollTasks,
} from "./core/tasks.js";
import { createLibraryView } from "./views/library.js";
import { createPreviewsView } from "./views/previews.js";
import { createSearchView } from "./views/search.js";

function setUpViews(capabilities) {
  const views = {
    search: createSearchView(capabilities),
    songs: createPreviewsView(capabilities),
    library: createLibraryView(capabilities),
  };
  const tabs = [...document.querySelector("nav").querySelectorAll("a")];
  const tabShortcuts = tabs.map((tab, index) => ({
    keys: [`${index + 1}`],
    run: () => tab.click(),
  }));
  let currentView;
  document.querySelector("main").append(...Object.values(views).map((view) => view.element));
  startRouter(Object.keys(views), (name, params) => {
    if (currentView !== views[name]) {
      stopPlayback();
      currentView?.leave?.();
      currentView = views[name];
      setShortcuts([...currentView.shortcuts, ...tabShortcuts], document.getElementById("legend"));
      document.title = `${capitalize(name)} · Earmark`;
    }
    for (const tab of tabs) {
      const isCurrent = tab.dataset.view === name;
      views[tab.dataset.view].element.hidden = !isCurrent;
      tab.ariaCurrent = isCurrent ? "page" : null;
      // A tab restores the state in which its view was left.
      if (isCurrent) tab.href = `#/${name}?${params}`;
    }
    currentView.render(params);
  });
  onLibraryChanged((isPartial) => {
    views.search.invalidate(isPartial);
    // Songs does not depend on a scan, and rendering it would reset an input that is being edited.
    if (!isPartial || currentView !== views.songs) currentView.render(getParams());
  });
  setUpFileDrop((file) => (currentView.uploadFile ?? views.search.uploadFile)(file));
}

function setUpFileDrop(onFile) {
  const setOverlayVisible = (isVisible) =>
    document.body.classList.toggle("dragging-file", isVisible);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setOverlayVisible(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || setOverlayVisible(false));
  addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    setOverlayVisible(false);
    if (!file) return;
    event.preventDefault();
    if (!event.dataTransfer.items[0].webkitGetAsEntry()?.isDirectory) onFile(file);
    else
      showError(new Error("Browsers hide a dropped directory's path. Add it in the Library view."));
  });
}

function setUpTaskStatus() {
  const element = document.getElementById("task-status");
  let isScanIncomplete = false;
  const render = (tasks, _, error) => {
    const name = Object.keys(tasks ?? {}).find((key) => tasks[key].phase === "running");
    const idleText = isScanIncomplete && !isScanning() ? "Scan incomplete" : "";
    const progress = name ? formatTaskProgress(name, tasks[name]) : idleText;
    element.textContent = error ? "Reconnecting…" : progress;
    element.title = error?.message ?? "";
    element.hidden = !element.textContent;
  };
  const checkDirectories = async () => {
    // A failure here is reported by the poll.
    const roots = await api.listDirectories(null).catch(() => []);
    isScanIncomplete = roots.some(({ complete }) => !complete);
    pollTasks();
  };
  onTasksPolled(render);
  onLibraryChanged(checkDirectories);
  // While another program had the focus, it may have edited files or updated the library.
  addEventListener("focus", () => notifyLibraryChanged());
  checkDirectories();
}

function setUpPreferences() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)");
  const applyPreferences = () => {
    document.documentElement.dataset.theme = localStorage.theme ?? "";
    loopButton.ariaPressed = localStorage.loop ?? "true";
    setLoopingEnabled(loopButton.ariaPressed === "true");
  };
  const themeButton = createIconButton("theme", "Light or dark", () => {
    // The first click overrides the system's theme, and the second removes the override.
    if (localStorage.theme) delete localStorage.theme;
    else localStorage.theme = systemTheme.matches ? "light" : "dark";
    applyPreferences();
  });
  const loopButton = createIconButton("loop", "Repeat loops", () => {
    localStorage.loop = loopButton.ariaPressed !== "true";
    applyPreferences();
  });
  const volume = document.querySelector("header").querySelector("input");
  volume.before(loopButton);
  volume.after(themeButton);
  applyPreferences();

  volume.value = localStorage.volume ?? 1;
  volume.oninput = () => {
    localStorage.volume = volume.value;
    setVolume(volume.valueAsNumber);
  };
  setVolume(volume.valueAsNumber);
}

setUpPreferences();
setUpTaskStatus();
runWithErrorToast(async () => setUpViews(await api.getCapabilities()));

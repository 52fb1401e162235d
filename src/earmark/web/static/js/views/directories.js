// The Library view's indexed directories: add, rescan and remove.

import { createCombobox } from "../components/combobox.js";
import { requestConfirmation } from "../components/dialog.js";
import { createCard, createErrorMessage } from "../components/messages.js";
import { createTaskControl, runTaskRequest } from "../components/task-control.js";
import { api } from "../core/api.js";
import { createBox, createElement, createIconButton, setChildren } from "../core/dom.js";
import { formatCount, formatNumber, joinDetails } from "../core/format.js";
import { isBusy, isScanning, onTasksPolled, trackTasks } from "../core/tasks.js";

function formatScanReport(report) {
  if (!report) return "";
  const counts = Object.entries(report)
    .filter(([, count]) => count)
    .map(([state, count]) => `${formatNumber(count)} ${state}`);
  return `Last scan: ${counts.join(", ") || "no files"}`;
}

async function removeDirectory({ path, files }) {
  const explanation = createBox(
    "p",
    `The library forgets ${formatCount(files, "file")} under ${path}, and they leave its ` +
      "collections. No audio file is changed or deleted.",
  );
  if (await requestConfirmation("Remove this directory?", explanation, "Remove"))
    await runTaskRequest(api.removeDirectory(path));
}

function createDirectoryItem(directory, canEdit) {
  const { path, files, offline, complete } = directory;
  const incompleteLabel = isScanning() ? "scan in progress" : "scan interrupted: rescan to finish";
  return createBox(
    "li",
    createElement("a", { href: `#/search?${new URLSearchParams({ within: path })}` }, path),
    !complete && createBox("span.badge", incompleteLabel),
    createBox("span.details", joinDetails(offline && "offline", formatCount(files, "file"))),
    canEdit && createIconButton("close", `Remove ${path}`, () => removeDirectory(directory)),
  );
}

function createDirectoryForm() {
  const message = createBox("div");
  const combobox = createCombobox({
    label: "Directory to add",
    placeholder: "Type or pick a directory, such as ~/Samples",
    fetchOptions: api.completePath,
    renderOption: (path) => createBox("span.name", path),
    onChoose(path) {
      combobox.input.value = path;
      combobox.refreshOptions();
    },
    onSubmit: addDirectory,
  });

  async function addDirectory() {
    try {
      if (!combobox.input.value.trim()) return combobox.input.focus();
      combobox.input.blur();
      await trackTasks(api.addDirectory(combobox.input.value.trim()));
      combobox.input.value = "";
      setChildren(message);
    } catch (error) {
      setChildren(message, createErrorMessage(error));
    }
  }

  const button = createElement("button.primary", { onclick: addDirectory }, "Add directory");
  return createBox(
    "div.directory-form",
    createBox("div.input-bar", combobox.element, button),
    message,
  );
}

export function createDirectoriesCard({ edits_directories: canEdit }) {
  const control = createTaskControl("scan", "Rescan", { isCancelable: true });
  const list = createBox("ul.item-list");
  const form = canEdit
    ? createDirectoryForm()
    : createBox("p.details", "Directories can be added only when the server listens on loopback.");
  onTasksPolled((tasks, _, error) => {
    if (error) return;
    const { scan, removal } = tasks;
    if (!isBusy(scan) && (isBusy(removal) || removal.error)) control.render(removal, "", "removal");
    else control.render(scan, formatScanReport(scan.result));
  });
  return {
    element: createCard("Directories", control.element, list, form),
    shortcut: { keys: ["r"], label: "rescan", run: () => control.button.click() },
    setDirectories(directories) {
      setChildren(
        list,
        directories.map((directory) => createDirectoryItem(directory, canEdit)),
      );
      control.button.hidden = !directories.length;
    },
  };
}

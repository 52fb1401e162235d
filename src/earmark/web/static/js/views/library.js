// The Library view: totals, directories, the model, collections, duplicates and skipped files.

import {
  editCollection,
  FAVORITES,
  formatCollectionName,
  onCollectionsChanged,
} from "../components/collections.js";
import { requestConfirmation, requestText } from "../components/dialog.js";
import { createCard, createEmptyState, createErrorMessage } from "../components/messages.js";
import { createTaskControl } from "../components/task-control.js";
import { api, buildUrl, createLatestTaskRunner } from "../core/api.js";
import {
  createBox,
  createElement,
  createIconButton,
  createTextButton,
  setChildren,
} from "../core/dom.js";
import { downloadResponse, downloadStream } from "../core/downloads.js";
import { formatBytes, formatCount, formatNumber, formatTime } from "../core/format.js";
import { runWithErrorToast } from "../core/notifications.js";
import { isScanning, onTasksPolled } from "../core/tasks.js";
import { createDirectoriesCard } from "./directories.js";
import { createDuplicatesCard } from "./duplicates.js";

const SKIPPED_PAGE_SIZE = 50;
const EXPORT_FORMATS = { m3u8: "Playlist", csv: "CSV", zip: "ZIP" };

function createTotals({ files, seconds, offline, skipped, bytes }) {
  const totals = {
    Files: formatNumber(files),
    Audio:
      seconds < 36000 ? formatTime(seconds, 0) : `${formatNumber(Math.round(seconds / 3600))} h`,
    Offline: formatNumber(offline),
    Skipped: formatNumber(skipped.length),
    "Library size": formatBytes(bytes),
  };
  return Object.entries(totals).map(([name, value]) =>
    createBox("div.card", createBox("dt", name), createBox("dd", value)),
  );
}

async function renameCollection(name) {
  const newName = await requestText("Rename the collection", "Name", name, "Rename");
  if (newName && newName !== name) await editCollection("rename", { name, new_name: newName });
}

async function deleteCollection(name) {
  const explanation = createBox("p", `“${name}” is deleted. Its files stay in the library.`);
  if (await requestConfirmation("Delete this collection?", explanation, "Delete"))
    await editCollection("delete", { name });
}

function createCollectionItem({ name, files }) {
  const label = formatCollectionName(name);
  const exportButtons = Object.entries(EXPORT_FORMATS).map(([format, text]) =>
    createTextButton(text, () => exportCollection(name, format), {
      ariaLabel: `Export ${label} as ${text}`,
      disabled: !files,
    }),
  );
  const editButtons = [
    createIconButton("pencil", `Rename ${label}`, () =>
      runWithErrorToast(() => renameCollection(name)),
    ),
    createIconButton("close", `Delete ${label}`, () =>
      runWithErrorToast(() => deleteCollection(name)),
    ),
  ];
  return createBox(
    "li",
    createElement("a", { href: `#/search?${new URLSearchParams({ collection: name })}` }, label),
    createBox("span.details", formatCount(files, "file")),
    createBox("span.toolbar", name !== FAVORITES && editButtons, exportButtons),
  );
}

function exportCollection(name, format) {
  const url = buildUrl("collections/export", { name, format });
  return format === "zip" ? downloadStream(url) : downloadResponse(url);
}

function createModelCard(capabilities) {
  const control = createTaskControl("download", "Download and turn on", { isCancelable: true });
  const description = createBox("p.details");
  onTasksPolled((tasks, _, error) => error || control.render(tasks.download, ""));
  return {
    element: createCard("Sound recognition", control.element, description),
    setModel(model) {
      const { name, bytes } = capabilities.recommended_model;
      control.button.hidden = Boolean(model);
      description.textContent = model
        ? `The model ${model} is on.`
        : `The pretrained model ${name} recognizes more kinds of sound, and understands any ` +
          `description in English. It is a download of ${formatBytes(bytes)} from Hugging Face, ` +
          "and it then analyzes every file, while search keeps working.";
    },
  };
}

export function createLibraryView(capabilities) {
  const directories = createDirectoriesCard(capabilities);
  const model = createModelCard(capabilities);
  const duplicates = createDuplicatesCard();
  const [message, totals, footer] = [
    createBox("div"),
    createBox("dl.totals"),
    createBox("p.details.location"),
  ];
  const [collectionList, skippedList] = [createBox("ul.item-list"), createBox("ul.item-list")];
  const moreButton = createTextButton("Show more skipped files", () =>
    renderSkippedFiles(skippedList.children.length + SKIPPED_PAGE_SIZE),
  );
  const collectionsCard = createCard("Collections", null, collectionList);
  const skippedCard = createCard(
    "Skipped files",
    null,
    skippedList,
    createBox("div.list-footer", moreButton),
  );
  const element = createBox(
    "div.view.library-view",
    message,
    totals,
    directories.element,
    model.element,
    collectionsCard,
    duplicates.element,
    skippedCard,
    footer,
  );
  const runLatest = createLatestTaskRunner((error) =>
    setChildren(message, createErrorMessage(error)),
  );
  let [skippedFiles, wasScanning] = [[], false];

  function renderSkippedFiles(count) {
    const items = skippedFiles
      .slice(0, count)
      .map(({ path, reason }) =>
        createBox("li", createBox("span", path), createBox("span.details", reason)),
      );
    setChildren(skippedList, items);
    moreButton.hidden = count >= skippedFiles.length;
    skippedCard.hidden = !skippedFiles.length;
  }

  async function loadStatus(guard) {
    const [status, collections] = await guard(
      Promise.all([api.getStatus(), api.listCollections()]),
    );
    const isEmpty = !status.files && !isScanning();
    const hint = "Add a directory of sounds. Its files are read, and never changed.";
    setChildren(message, isEmpty && createEmptyState("The library is empty", hint));
    setChildren(totals, status.files > 0 && createTotals(status));
    setChildren(collectionList, collections.map(createCollectionItem));
    directories.setDirectories(status.folders);
    model.setModel(status.model);
    collectionsCard.hidden = duplicates.element.hidden = !status.files;
    skippedFiles = status.skipped;
    renderSkippedFiles(Math.max(SKIPPED_PAGE_SIZE, skippedList.children.length));
    footer.textContent = `The library is stored in ${status.path}`;
  }

  const render = () => element.hidden || runLatest(loadStatus);
  onCollectionsChanged(render);
  onTasksPolled(() => {
    if (isScanning() && !wasScanning) render();
    wasScanning = isScanning();
  });
  collectionsCard.hidden = duplicates.element.hidden = skippedCard.hidden = true;

  return { element, render, shortcuts: [...duplicates.shortcuts, directories.shortcut] };
}

// The Library view's groups of duplicate files.

import { onCollectionsChanged } from "../components/collections.js";
import { createList } from "../components/list.js";
import { createCard } from "../components/messages.js";
import { createSoundRow } from "../components/row.js";
import { createTaskControl } from "../components/task-control.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import { createBox, createElement, createTextButton } from "../core/dom.js";
import {
  capitalize,
  formatBytes,
  formatCount,
  formatEncoding,
  joinDetails,
} from "../core/format.js";
import { showError } from "../core/notifications.js";
import { onTasksPolled } from "../core/tasks.js";
import { searchWithExample } from "./search-params.js";

function createDuplicateRow(file) {
  const { relation, size, bit_rate: bitRate, differences } = file;
  const summary = createBox(
    "div.duplicate-cell",
    createBox(
      "div",
      createBox(relation ? "b" : "b.keep", capitalize(relation ?? "keep")),
      size != null && ` · ${formatBytes(size)}`,
    ),
    createBox(
      "div.details",
      joinDetails(
        formatEncoding({ ...file, codec: file.format }),
        !file.bit_depth && bitRate && `${Math.round(bitRate / 1000)} kbit/s`,
      ),
    ),
    differences.length > 0 && createBox("div.details", `Differs: ${differences.join(", ")}`),
  );
  const searchAction = {
    key: "Enter",
    icon: "search",
    label: "Search with this",
    isInline: true,
    run: () => searchWithExample(file.id, { resetParams: true }),
  };
  return createSoundRow(file, { actions: [searchAction], summary, details: file.path });
}

function createGroupRows(files, { reason, freed_bytes: freedBytes }, number) {
  const rows = files.map(createDuplicateRow);
  rows[0].element.dataset.heading = joinDetails(
    `Group ${number}`,
    formatCount(files.length, "file"),
    freedBytes && `${formatBytes(freedBytes)} to free`,
    reason && `keep: ${reason}`,
  );
  return rows;
}

export function createDuplicatesCard() {
  const variantsCheckbox = createElement("input", { type: "checkbox" });
  const control = createTaskControl("duplicates", "Find duplicates", {
    isCancelable: true,
    getParameters: () => ({ variants: variantsCheckbox.checked }),
  });
  control.button.before(createBox("label.checkbox", variantsCheckbox, "Edited versions too"));
  const list = createList("Duplicates");
  const moreButton = createTextButton("Show more groups", () => loadGroups(loadedCount));
  const element = createCard(
    "Duplicates",
    control.element,
    list.element,
    createBox("div.list-footer", moreButton),
  );
  element.classList.add("duplicates");
  const runLatest = createLatestTaskRunner(showError);
  let [loadedCount, totalCount, task] = [0, null, null];

  function renderControl() {
    let outcome = "Files that hold the same recording, in any format";
    if (totalCount === 0) outcome = "No duplicates";
    if (totalCount) outcome = `${formatCount(totalCount, "group")}. Nothing is ever deleted.`;
    control.render(task, outcome);
    moreButton.hidden = !totalCount || loadedCount >= totalCount;
  }

  function loadGroups(offset) {
    return runLatest(async (guard) => {
      const { total, groups, summaries } = await guard(api.listDuplicates(offset));
      const rows = groups.flatMap((files, index) =>
        createGroupRows(files, summaries[index], offset + index + 1),
      );
      list.setRows(offset ? [...list.getRows(), ...rows] : rows);
      list.prefetchNeighbors();
      [loadedCount, totalCount] = [offset + groups.length, total];
      renderControl();
    });
  }

  onTasksPolled((tasks, finished, error) => {
    if (error) return;
    task = tasks.duplicates;
    if (task.phase !== "done") {
      totalCount = null;
      list.setRows([]);
    } else if (totalCount === null || finished.includes("duplicates")) loadGroups(0);
    renderControl();
  });

  onCollectionsChanged(({ id, isFavorite }) => {
    for (const row of list.getRows()) if (row.sound.id === id) row.setFavorite(isFavorite);
  });

  const runRowAction = (key) => list.getSelectedRow()?.runAction(key);
  return {
    element,
    shortcuts: [
      ...list.createShortcuts(),
      { keys: ["Enter"], label: "search with file", run: runRowAction },
      { keys: ["d"], label: "download", run: runRowAction },
      { keys: ["c"], label: "copy path", run: runRowAction },
      { keys: ["s", "a"], run: runRowAction },
      { keys: ["f"], label: "find duplicates", run: () => control.button.click() },
    ],
  };
}

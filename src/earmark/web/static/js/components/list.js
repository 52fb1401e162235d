// A list of playable rows with arrow-key navigation.

import { clamp, createElement, createPlayButton } from "../core/dom.js";
import { isPlaying, prefetchSegment, stopPlayback } from "../core/player.js";

/** @typedef {{element: HTMLElement, segment?: object, play: (click?: Event) => void}} Row */

const PREFETCH_OFFSETS = [1, 2, -1];

/**
 * Only the selected row and its buttons are tab stops. `onSelect(index)` is called when the user
 * selects a row.
 */
export function createList(label, onSelect) {
  const element = createElement("ol.rows", { ariaLabel: label });
  const initializedRows = new WeakSet();
  let rows = [];
  let selectedRow, tabStopRow;

  function setTabbable(row, isTabbable) {
    for (const control of [row.element, ...row.element.querySelectorAll("button, a")])
      control.tabIndex = isTabbable ? 0 : -1;
  }

  function setSelectedRow(row) {
    if (selectedRow) selectedRow.element.ariaCurrent = null;
    if (tabStopRow) setTabbable(tabStopRow, false);
    [selectedRow, tabStopRow] = [row, row ?? rows[0]];
    if (selectedRow) selectedRow.element.ariaCurrent = "true";
    if (tabStopRow) setTabbable(tabStopRow, true);
  }

  function prefetchNeighbors(offsets = PREFETCH_OFFSETS) {
    const index = rows.indexOf(selectedRow);
    for (const offset of offsets) {
      const segment = rows[index + offset]?.segment;
      if (segment) prefetchSegment(segment);
    }
  }

  function selectRow(row) {
    if (row === selectedRow) return;
    setSelectedRow(row);
    prefetchNeighbors();
    onSelect?.(rows.indexOf(row));
  }

  function initializeRow(row) {
    initializedRows.add(row);
    const togglePlayback = () => (isPlaying(row.element) ? stopPlayback() : row.play());
    row.element.prepend(createPlayButton(`Play or stop ${row.element.ariaLabel}`, togglePlayback));
    row.element.addEventListener("focusin", () => selectRow(row));
    row.element.addEventListener("click", (event) => {
      if (rows.includes(row)) selectRow(row);
      if (!event.target.closest("button, a")) row.play(event);
    });
    setTabbable(row, false);
  }

  /**
   * Replace the rows. Those that remain keep their selection, focus and playback; if the
   * selected row does not remain, the row at `fallbackIndex` is selected.
   * @param {Row[]} nextRows
   */
  function setRows(nextRows, fallbackIndex = -1) {
    const hadFocus = element.contains(document.activeElement);
    const remaining = new Set(nextRows);
    for (const row of rows) {
      if (remaining.has(row)) continue;
      if (isPlaying(row.element)) stopPlayback();
      row.element.remove();
    }
    rows = nextRows;
    let cursor = element.firstElementChild;
    for (const row of nextRows) {
      if (!initializedRows.has(row)) initializeRow(row);
      if (row.element === cursor) cursor = cursor.nextElementSibling;
      else element.insertBefore(row.element, cursor);
    }
    setSelectedRow(remaining.has(selectedRow) ? selectedRow : rows[fallbackIndex]);
    if (hadFocus && !element.contains(document.activeElement))
      selectedRow?.element.focus({ preventScroll: true });
  }

  function moveSelection(offset) {
    const row = rows[clamp(rows.indexOf(selectedRow) + offset, 0, rows.length - 1)];
    if (!row) return;
    row.play();
    selectRow(row);
    row.element.focus({ preventScroll: true });
    row.element.scrollIntoView({ block: "nearest" });
  }

  return {
    element,
    setRows,
    prefetchNeighbors,
    getRows: () => rows,
    getSelectedRow: () => selectedRow,
    /** With no row selected, Space calls `playDefault`. */
    createShortcuts: (playDefault = () => moveSelection(1)) => [
      {
        keys: ["ArrowUp", "ArrowDown"],
        label: "audition",
        run: (key) => moveSelection(key === "ArrowUp" ? -1 : 1),
      },
      {
        keys: [" "],
        label: "play",
        run: () => (isPlaying() ? stopPlayback() : (selectedRow?.play ?? playDefault)()),
      },
      { keys: ["Escape"], run: stopPlayback },
    ],
  };
}

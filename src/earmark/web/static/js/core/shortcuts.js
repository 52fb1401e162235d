// Single-key shortcuts, and the legend that lists them.

import { createBox, setChildren } from "./dom.js";

/** @typedef {{keys: string[], label?: string, run: (key: string) => unknown}} Shortcut */

const KEY_LABELS = {
  ArrowUp: "↑",
  ArrowDown: "↓",
  ArrowLeft: "←",
  ArrowRight: "→",
  " ": "Space",
  Escape: "Esc",
};
const TEXT_CONTROLS = "input:not([type=radio], [type=range], [type=checkbox]), select";
let activeShortcuts = [];

/**
 * Replace the active shortcuts. `legend` lists those that have a label.
 * @param {Shortcut[]} shortcuts
 */
export function setShortcuts(shortcuts, legend) {
  activeShortcuts = shortcuts;
  setChildren(legend, createHints([...shortcuts, { keys: ["1", "2", "3"], label: "views" }]));
}

export function createHints(shortcuts) {
  return shortcuts
    .filter(({ label }) => label)
    .map(({ keys, label }) => createBox("span.hint", keys.map(createKeyLabel), label));
}

export function createKeyLabel(key) {
  return createBox("kbd", KEY_LABELS[key] ?? (key.length > 1 ? key : key.toUpperCase()));
}

/** Run the shortcut for a key press, unless the focused control handles that key. */
export function dispatchShortcut(event, shortcuts) {
  const { target } = event;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  // Many keyboard layouts type brackets with Alt or AltGr.
  const hasModifier = event.altKey ? !["[", "]"].includes(key) : event.ctrlKey || event.metaKey;
  if (event.defaultPrevented || hasModifier) return;
  if (target.matches(TEXT_CONTROLS)) {
    if (key === "Escape") target.blur();
    // ArrowDown moves from the search box into its results.
    if (key !== "ArrowDown" || target.type !== "search") return;
  } else if (target.matches("input") && (key.startsWith("Arrow") || key === " ")) return;
  if (target.matches("button, a, summary") && ["Enter", " "].includes(key)) return;
  const shortcut = shortcuts.find(({ keys }) => keys.includes(key));
  if (!shortcut) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("Arrow")) shortcut.run(key);
}

addEventListener("keydown", (event) => {
  const hasOverlay = document.querySelector("dialog[open], .menu:popover-open");
  if (!hasOverlay) dispatchShortcut(event, activeShortcuts);
});

// A control that was clicked loses the focus, so that Space and the arrow keys still play.
let isPointerInput = false;

function blurAfterPointerInput(event, selector) {
  if (isPointerInput) event.target.closest(selector)?.blur();
}

addEventListener("pointerdown", () => (isPointerInput = true), { capture: true });
addEventListener("keydown", () => (isPointerInput = false), { capture: true });
addEventListener("click", (event) =>
  blurAfterPointerInput(event, "button, a, summary, [type=radio], [type=range]"),
);
addEventListener("change", (event) => blurAfterPointerInput(event, "select"));

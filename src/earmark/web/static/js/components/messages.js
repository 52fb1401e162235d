// Empty states, error messages and cards.

import { createBox, createElement } from "../core/dom.js";
import { createRecoveryButton } from "../core/notifications.js";

export function createEmptyState(title, ...content) {
  const children = content.map((item) => (typeof item === "string" ? createBox("p", item) : item));
  return createBox("div.empty-state", createBox("h2", title), children);
}

export function createErrorMessage(error) {
  return createElement("p.error", { role: "alert" }, error.message, createRecoveryButton(error));
}

/** A titled card, with `control` at the end of its header. */
export function createCard(title, control, ...content) {
  const header = createBox("div.header", createBox("h2", title), control);
  return createElement("section.card", { ariaLabel: title }, header, content);
}

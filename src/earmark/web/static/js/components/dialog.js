// Small modal dialogs.

import { createBox, createElement, createField } from "../core/dom.js";

/** Open a modal dialog that is removed from the document when it closes. */
export function openDialog(title, ...content) {
  const dialog = createElement(
    "dialog.small-dialog",
    { ariaLabel: title, onclose: () => dialog.remove() },
    createBox("h2", title),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolve to true if the user presses the button `confirmLabel`, or Enter in an input. */
export function requestConfirmation(title, content, confirmLabel) {
  const { promise, resolve } = Promise.withResolvers();
  const confirm = () => dialog.close("confirmed");
  const buttons = [
    createElement("button", { onclick: () => dialog.close() }, "Cancel"),
    createElement("button.primary", { onclick: confirm }, confirmLabel),
  ];
  const dialog = openDialog(title, content, createBox("div.buttons", buttons));
  dialog.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    confirm();
  });
  dialog.addEventListener("close", () => resolve(dialog.returnValue === "confirmed"));
  return promise;
}

/** Resolve to the text that the user confirms, or to null. */
export async function requestText(title, label, value, confirmLabel) {
  const input = createElement("input", { value, maxLength: 200 });
  const confirmation = requestConfirmation(title, createField(label, input), confirmLabel);
  input.select();
  return (await confirmation) ? input.value.trim() : null;
}

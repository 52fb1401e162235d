// Editing the collections of a file. Favourites are the collection named `FAVORITES`.

import { api } from "../core/api.js";
import { createBox, createElement, createField, setChildren } from "../core/dom.js";
import { runWithErrorToast } from "../core/notifications.js";
import { openDialog } from "./dialog.js";
import { createErrorMessage } from "./messages.js";

export const FAVORITES = "favorites";
const listeners = [];

export const formatCollectionName = (name) => (name === FAVORITES ? "Favourites" : name);

/** Call `listener(change)` after each edit. For an edit of one file, it has `id` and `isFavorite`. */
export function onCollectionsChanged(listener) {
  listeners.push(listener);
}

export async function editCollection(operation, body, change = {}) {
  await api.editCollection(operation, body);
  for (const listener of listeners) listener(change);
}

function setMembership({ id, favorite }, name, isMember) {
  const change = { id, isFavorite: name === FAVORITES ? isMember : favorite };
  return editCollection(isMember ? "add" : "remove", { name, ids: [id] }, change);
}

export function toggleFavorite(sound) {
  return runWithErrorToast(() => setMembership(sound, FAVORITES, !sound.favorite));
}

/** Open a dialog with a checkbox for each collection, and an input that creates one. */
export function openCollectionDialog(sound) {
  return runWithErrorToast(async () => {
    const collections = await api.listCollections(sound.id);
    const status = createBox("div");
    const showFailure = (error) => setChildren(status, createErrorMessage(error));
    const checkboxes = collections.map(({ name, contains }) => {
      const checkbox = createElement("input", {
        type: "checkbox",
        checked: contains,
        onchange: () => setMembership(sound, name, checkbox.checked).catch(showFailure),
      });
      return createBox("label", checkbox, formatCollectionName(name));
    });
    const input = createElement("input", { maxLength: 200, autofocus: true });
    const submit = async () => {
      if (input.value.trim()) await setMembership(sound, input.value.trim(), true);
      dialog.close();
    };
    input.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) submit().catch(showFailure);
    };
    const onclick = () => submit().catch(showFailure);
    const dialog = openDialog(
      `Collections of ${sound.name}`,
      createBox("div.checkboxes", checkboxes),
      createField("New collection", input),
      status,
      createBox("div.buttons", createElement("button.primary", { onclick }, "Done")),
    );
  });
}

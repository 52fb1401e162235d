// Ways for audio to leave the page: downloads, drag and drop, and the clipboard.

import { api, buildSoundUrl } from "./api.js";
import { createElement } from "./dom.js";
import { capitalize } from "./format.js";
import { runWithErrorToast, showToast } from "./notifications.js";

/** Download a generated file, and show the server's warning about it, if any. */
export function downloadResponse(url) {
  return runWithErrorToast(async () => {
    const response = await api.sendRequest(url);
    const href = URL.createObjectURL(await response.blob());
    const encodedName = response.headers.get("Content-Disposition").split("utf-8''")[1];
    createElement("a", { href, download: decodeURIComponent(encodedName) }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
    const warning = response.headers.get("Earmark-Warning");
    if (warning) showToast(capitalize(warning), { isError: true });
  });
}

/** Let the browser stream a download of any size. It hides errors, so probe the URL first. */
export function downloadStream(href) {
  return runWithErrorToast(async () => {
    const response = await api.sendRequest(href, { headers: { Range: "bytes=0-0" } });
    await response.body.cancel();
    createElement("a", { href, download: "" }).click();
  });
}

export function copyPath({ path }) {
  return runWithErrorToast(async () => {
    if (!navigator.clipboard)
      throw new Error(`This browser copies only on localhost. The path is ${path}`);
    await navigator.clipboard.writeText(path);
    showToast("Path copied");
  });
}

/**
 * Let `element` be dragged out of the page as a file. `getSource()` returns `[sound, range]`,
 * with no range for the whole file.
 */
export function enableDragOut(element, getSource) {
  element.draggable = true;
  element.addEventListener("dragstart", (event) => {
    event.stopPropagation();
    const [sound, range] = getSource();
    const url = range
      ? buildSoundUrl(sound.id, "passage", { start: range.start, end: range.end })
      : buildSoundUrl(sound.id, "file");
    const name = range
      ? `${sound.name.replace(/\.[^.]*$/, "")} at ${range.start.toFixed(1)}s.wav`
      : sound.name;
    // DownloadURL separates its fields with colons.
    const fileName = name.replace(/[:/\\\p{Cc}]/gu, "_");
    const { dataTransfer } = event;
    dataTransfer.effectAllowed = "copy";
    dataTransfer.setData(
      "DownloadURL",
      `application/octet-stream:${fileName}:${new URL(url, location.href)}`,
    );
    // Browsers without DownloadURL can still pass a local file by its URI.
    if (!range && sound.path) {
      const components = sound.path.split(/[\\/]/).filter(Boolean);
      const path = components
        .map(encodeURIComponent)
        .join("/")
        .replace(/^(\w)%3A/, "$1:");
      dataTransfer.setData("text/uri-list", `file:///${path}`);
      dataTransfer.setData("text/plain", sound.path);
    }
  });
}

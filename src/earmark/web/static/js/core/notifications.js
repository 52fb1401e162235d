// The toast at the bottom of the page.

import { api } from "./api.js";
import { createTextButton, setChildren } from "./dom.js";
import { trackTasks } from "./tasks.js";

const DURATION_MS = { message: 2500, error: 10_000 };
let timer;

export function showToast(text, { isError = false, action = null } = {}) {
  const toast = document.querySelector("#toast");
  setChildren(toast, text, action);
  toast.classList.toggle("is-error", isError);
  clearTimeout(timer);
  timer = setTimeout(() => setChildren(toast), isError ? DURATION_MS.error : DURATION_MS.message);
}

export function showError(error) {
  showToast(error.message, { isError: true, action: createRecoveryButton(error) });
}

/** A Rescan button if the server's message recommends a rescan, or else null. */
export function createRecoveryButton(error) {
  if (![404, 409].includes(error.status) || !error.message.includes("rescan")) return null;
  return createTextButton("Rescan now", () =>
    runWithErrorToast(async () => {
      await trackTasks(api.startTask("scan"));
      showToast("Rescan started");
    }),
  );
}

export async function runWithErrorToast(task) {
  try {
    await task();
  } catch (error) {
    showError(error);
  }
}

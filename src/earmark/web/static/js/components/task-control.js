// A button that starts a background task, with the task's progress or outcome beside it.

import { api } from "../core/api.js";
import { createBox, createElement } from "../core/dom.js";
import { runWithErrorToast } from "../core/notifications.js";
import { formatTaskProgress, isBusy, trackTasks } from "../core/tasks.js";

export function runTaskRequest(request) {
  return runWithErrorToast(() => trackTasks(request));
}

/** `getParameters()` returns the query parameters of the request that starts the task. */
export function createTaskControl(
  name,
  label,
  { isCancelable = false, getParameters = () => ({}) } = {},
) {
  const start = () => runTaskRequest(api.startTask(name, getParameters()));
  const cancel = () => runTaskRequest(api.cancelTask(name));
  const button = createElement("button", { onclick: start }, label);
  const cancelButton = createElement("button", { onclick: cancel, hidden: true }, "Stop");
  const progress = createElement("progress", { ariaLabel: label, hidden: true });
  const status = createElement("span.details", { role: "status" });
  return {
    button,
    element: createBox("div.task-control", status, progress, button, cancelButton),
    /** Show the progress of `task`, or when it is not busy, its error or `outcome`. */
    render(task, outcome, taskName = name) {
      const isTaskBusy = isBusy(task);
      button.disabled = isTaskBusy;
      progress.hidden = !isTaskBusy;
      cancelButton.hidden = !(isTaskBusy && isCancelable && taskName === name);
      if (task.total) Object.assign(progress, { max: task.total, value: task.done });
      else progress.removeAttribute("value");
      status.ariaBusy = `${isTaskBusy}`;
      status.classList.toggle("is-error", Boolean(task.error));
      status.textContent = isTaskBusy
        ? formatTaskProgress(taskName, task)
        : (task.error ?? outcome);
    },
  };
}

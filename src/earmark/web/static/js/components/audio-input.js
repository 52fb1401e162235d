// Sources of audio from outside the library: a file, or the microphone.

import { api, createLatestTaskRunner } from "../core/api.js";
import { createBox, createElement, createIcon } from "../core/dom.js";
import { formatNumber, formatTime } from "../core/format.js";
import { runWithErrorToast, showError, showToast } from "../core/notifications.js";
import { stopPlayback } from "../core/player.js";

const MAX_RECORDING_SECONDS = 120;
// These filters are designed for speech, and would remove other sounds.
const MICROPHONE_CONSTRAINTS = {
  audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false },
};

/** `onUpload(sound)` is called when an upload has finished. */
export function createUploadButton(maxBytes, onUpload) {
  const fileInput = createElement("input", { type: "file", hidden: true });
  const label = createBox("span", "Choose a file");
  const button = createElement(
    "button",
    { onclick: () => fileInput.click() },
    createIcon("upload"),
    label,
  );
  const runLatest = createLatestTaskRunner(showError);
  fileInput.onchange = () => {
    if (fileInput.files.length) uploadFile(fileInput.files[0]);
    fileInput.value = "";
  };

  function uploadFile(file) {
    return runLatest(async (guard) => {
      if (file.size > maxBytes) {
        const limit = `${formatNumber(maxBytes / 2 ** 20)} MiB`;
        throw new Error(`${file.name} is over the limit of ${limit}. Add its directory instead.`);
      }
      label.textContent = "Uploading…";
      const resetLabel = () => label.replaceChildren("Choose a file");
      onUpload(await guard(api.uploadFile(file).finally(resetLabel)));
    });
  }

  return {
    elements: [button, fileInput],
    uploadFile,
    shortcut: { keys: ["o"], run: () => fileInput.click() },
  };
}

/** `onRecorded(file)` is called when the user stops a recording. */
export function createRecordButton(onRecorded) {
  const label = createBox("span", "Record");
  const toggle = () => runWithErrorToast(() => (recorder ? recorder.stop() : startRecording()));
  const element = createElement(
    "button.record",
    { onclick: toggle, ariaPressed: "false" },
    createIcon("microphone"),
    label,
  );
  let [recorder, isRequestingAccess, isCanceled] = [null, false, false];

  async function openMicrophone() {
    if (!navigator.mediaDevices)
      throw new Error("Browsers allow the microphone only on localhost.");
    isRequestingAccess = true;
    try {
      return await navigator.mediaDevices.getUserMedia(MICROPHONE_CONSTRAINTS);
    } catch (error) {
      throw new Error(`The microphone cannot be used: ${error.message}`);
    } finally {
      isRequestingAccess = false;
    }
  }

  async function startRecording() {
    if (isRequestingAccess) return;
    isCanceled = false;
    stopPlayback();
    const stream = await openMicrophone();
    const closeMicrophone = () => {
      for (const track of stream.getTracks()) track.stop();
    };
    if (isCanceled) return closeMicrophone();
    const startTime = performance.now();
    const updateElapsedTime = () => {
      const seconds = (performance.now() - startTime) / 1000;
      label.textContent = `Stop ${formatTime(Math.floor(seconds), 0)}`;
      if (seconds >= MAX_RECORDING_SECONDS) recorder.stop();
    };
    const timer = setInterval(updateElapsedTime, 200);
    recorder = new MediaRecorder(stream, { audioBitsPerSecond: 192000 });
    recorder.ondataavailable = ({ data }) => {
      clearInterval(timer);
      closeMicrophone();
      [recorder, label.textContent, element.ariaPressed] = [null, "Record", "false"];
      const timestamp = new Date().toTimeString().slice(0, 8).replaceAll(":", "-");
      if (isCanceled) showToast("Recording discarded");
      else onRecorded(new File([data], `Recording ${timestamp}`));
    };
    recorder.start();
    element.ariaPressed = "true";
    updateElapsedTime();
  }

  return {
    element,
    shortcut: { keys: ["r"], run: toggle },
    /** Release the microphone, and discard the recording. */
    cancelRecording() {
      isCanceled = true;
      recorder?.stop();
    },
  };
}

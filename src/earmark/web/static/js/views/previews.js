// The Songs view: a song's sections and beat grid on its waveform, and the preview to download.

import { createUploadButton } from "../components/audio-input.js";
import { createCombobox } from "../components/combobox.js";
import { createList } from "../components/list.js";
import { createErrorMessage } from "../components/messages.js";
import { createWaveformEditor } from "../components/waveform-editor.js";
import { api, buildSoundUrl, createLatestTaskRunner } from "../core/api.js";
import {
  createBox,
  createElement,
  createField,
  createIcon,
  createSelect,
  createTextButton,
  setChildren,
} from "../core/dom.js";
import { downloadResponse } from "../core/downloads.js";
import {
  abbreviatePath,
  capitalize,
  formatDuration,
  formatRange,
  formatTime,
} from "../core/format.js";
import { getParams, navigate, parseSegment, serializeSegment } from "../core/router.js";

const FORMAT_OPTIONS = [
  ["", "MP3"],
  ["m4a", "M4A"],
  ["opus", "Opus"],
  ["flac", "FLAC"],
  ["wav", "WAV"],
];
const LOUDNESS_OPTIONS = [
  ["", "As it is"],
  ["-14", "−14 LUFS"],
  ["-16", "−16 LUFS"],
  ["-23", "−23 LUFS"],
];
const LENGTH_HINT = "auto, seconds (30) or a range (20-50)";

/** Parse `75`, `1:15` or `0:01:15.5` as seconds; anything else is NaN. */
function parseTime(text) {
  if (!/^(\d+:){0,2}\d+(\.\d*)?$/.test(text)) return Number.NaN;
  return text.split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0);
}

function isValidLength(text) {
  const [, min, max = min] = text.match(/^([\d.]+)(?:\s*-\s*([\d.]+))?$/) ?? [];
  return text === "auto" || (Number(min) >= 1 && Number(max) >= Number(min));
}

function createSongPicker() {
  const picker = createCombobox({
    label: "Pick a library song by name",
    emptyText: "No file has these words in its name or tags",
    async fetchOptions(text, signal) {
      if (!/[\p{L}\p{N}]/u.test(text)) return null;
      const match = text.replace(/[\p{L}\p{N}]$/u, "$&*");
      return (await api.browseFiles({ match, limit: 30 }, signal)).files;
    },
    renderOption: (sound) => [
      createBox("span.name", sound.name),
      createBox("span.details", abbreviatePath(sound.folder)),
      createBox("span.details", formatDuration(sound.duration)),
    ],
    onChoose({ id }) {
      picker.input.value = "";
      picker.input.blur();
      navigate("songs", { song: id });
    },
  });
  picker.element.classList.add("search-box");
  picker.element.prepend(createIcon("search"));
  return picker;
}

export function createPreviewsView(capabilities) {
  const picker = createSongPicker();
  const upload = createUploadButton(capabilities.max_upload, ({ id }) =>
    navigate("songs", { song: id }),
  );
  const resetButton = createTextButton("Reset", () => selectRange(null));
  const editor = createWaveformEditor({ onSelect: selectRange, buttons: [resetButton] });
  const startInput = createElement("input", { title: "Seconds (75) or 1:15", onchange: setStart });
  const lengthInput = createElement("input", {
    placeholder: "auto",
    title: LENGTH_HINT,
    maxLength: 40,
    onchange: setLength,
  });
  const onchange = ({ target }) => navigate("songs", { [target.name]: target.value });
  const formatSelect = createSelect(FORMAT_OPTIONS, { name: "format", onchange });
  const loudnessSelect = createSelect(LOUDNESS_OPTIONS, { name: "loudness", onchange });
  const downloadButton = createElement(
    "button.primary",
    { onclick: downloadPreview },
    createIcon("download"),
    "Download the preview",
  );
  const form = createBox(
    "div.preview-form",
    createField("Start", startInput),
    createField("Length (s)", lengthInput),
    createField("Format", formatSelect),
    createField("Loudness", loudnessSelect),
    downloadButton,
  );
  const dropHint = createBox(
    "p.drop-hint",
    createBox("b", "Drop a song anywhere"),
    " to find its chorus and cut a preview.",
  );
  const caption = createElement("h2.caption", { ariaLive: "polite" });
  const [messages, list] = [createBox("div"), createList("Passages")];
  const element = createBox(
    "div.view.previews-view",
    createBox("div.input-bar", picker.element, upload.elements),
    dropHint,
    editor.element,
    form,
    createBox("section", caption, messages, list.element),
  );
  const runLatest = createLatestTaskRunner(showFailure);
  // `preview` is the loaded song and range, and null while the controls do not describe one.
  let [preview, loading, listedSummary, regions, songId] = [null, null, null, [], null];

  function showFailure(error) {
    [preview, listedSummary, caption.textContent] = [null, null, ""];
    list.setRows([]);
    setChildren(messages, createErrorMessage(error));
  }

  function selectRange(range, mergeKey) {
    navigate("songs", { song: serializeSegment({ ...range, id: songId }) }, { mergeKey });
  }

  /** Start the preview at `start`, and keep the requested length if that is a fixed number. */
  function selectStart(start, defaultLength) {
    selectRange({ start, end: start + (Number(getParams().get("length")) || defaultLength) });
  }

  async function setStart() {
    const start = parseTime(startInput.value.trim());
    await loading;
    if (!preview) return;
    if (start < preview.duration) {
      const { end } = parseSegment(getParams().get("song"));
      return selectRange({ start, end: start + (end ?? preview.end) - preview.start });
    }
    startInput.value = formatTime(preview.start);
    const limit = formatTime(preview.duration, 0);
    const error = new Error(`Start must be a time before ${limit}, such as 75 or 1:15.`);
    setChildren(messages, createErrorMessage(error));
  }

  /** A fixed length keeps a start that the user chose. Any other length selects a new passage. */
  function setLength() {
    const length = lengthInput.value.trim();
    const { start } = parseSegment(getParams().get("song"));
    const keepsStart = start !== undefined && Number(length) >= 1;
    const range = keepsStart ? { start, end: start + Number(length) } : {};
    navigate("songs", { length, song: serializeSegment({ ...range, id: songId }) });
  }

  /** The click that commits a typed value arrives before the new range, so it waits for that. */
  async function downloadPreview() {
    if (downloadButton.ariaBusy === "true") return;
    downloadButton.ariaBusy = "true";
    for (let awaited = null; awaited !== loading; await awaited) awaited = loading;
    if (preview) {
      const { id, start, end, length } = preview;
      const options = {
        start,
        end,
        length,
        format: formatSelect.value,
        loudness: loudnessSelect.value,
      };
      await downloadResponse(buildSoundUrl(id, "preview", options));
    }
    downloadButton.ariaBusy = "false";
  }

  function createPassageRow({ start, end }, label) {
    const range = { start, end };
    const useButton = createTextButton("Use as the preview", () => selectStart(start, end - start));
    const row = createElement(
      "li.row.passage-row",
      { ariaLabel: label },
      createBox("span.name", label),
      createBox("span.times", formatRange(range)),
      createBox("span.duration", formatDuration(end - start)),
      useButton,
    );
    const play = () => editor.playRange(range, row);
    return { element: row, segment: { id: songId, ...range }, useButton, play };
  }

  function listPassages({ sections, repeats, alternatives, confidence }) {
    const passages = sections.length
      ? sections
      : repeats.map((range) => ({ ...range, label: "chorus" }));
    const counts = {};
    const rows = [];
    regions = passages.map(({ start, end, label: type }) => {
      const isRepeated = passages.filter(({ label }) => label === type).length > 1;
      counts[type] = (counts[type] ?? 0) + 1;
      const label = capitalize(type) + (isRepeated ? ` ${counts[type]}` : "");
      const row = createPassageRow({ start, end }, label);
      rows.push(row);
      return { start, end, label, type, onclick: () => row.element.click() };
    });
    rows.push(
      ...alternatives.map((range, index) => createPassageRow(range, `Alternative ${index + 1}`)),
    );
    list.setRows(rows);
    list.prefetchNeighbors();
    const finding =
      repeats.length > 1 ? `The chorus comes ${repeats.length} times` : "Nothing clearly repeats";
    caption.textContent = `${finding} · confidence ${confidence.toFixed(2)}`;
  }

  async function loadSong(segment, length, guard) {
    const sound = await guard(api.getSound(segment.id));
    if (!listedSummary) {
      editor.setSound(sound);
      caption.textContent = "Finding the chorus…";
    }
    if (length && !isValidLength(length))
      throw new Error(`Length must be ${LENGTH_HINT}, and at least 1 second.`);
    const summary = await guard(api.getSummary(segment.id, length));
    if (JSON.stringify(summary) !== JSON.stringify(listedSummary)) listPassages(summary);
    listedSummary = summary;
    const { duration } = summary;
    const isCustom = segment.start < duration;
    const requested = isCustom ? segment : summary;
    const [start, end] = [requested.start, Math.min(requested.end, duration)];
    preview = { id: sound.id, start, end, duration, length };
    editor.setSound({ ...sound, duration }, preview, { ...summary, regions });

    const warnings = summary.warnings.map(capitalize);
    if (requested.end > duration + 0.05)
      warnings.push(`Cut short: only ${formatDuration(end - start)} follow the start`);
    setChildren(
      messages,
      warnings.map((text) => createBox("p.warning", text)),
    );
    // The inputs show the actual clip, whatever was requested.
    const actualLength = `${Number((end - start).toFixed(2))}`;
    startInput.value = formatTime(start);
    lengthInput.placeholder = `auto (${actualLength})`;
    if (isCustom || Number(length)) lengthInput.value = actualLength;
  }

  function render(params) {
    const segment = parseSegment(params.get("song"));
    const length = params.get("length") ?? "";
    lengthInput.value = length;
    for (const select of [formatSelect, loudnessSelect])
      select.value = params.get(select.name) ?? "";
    dropHint.hidden = Boolean(segment);
    form.hidden = !segment;
    resetButton.hidden = !segment?.end;
    if (!segment || segment.id !== songId) {
      [preview, listedSummary, caption.textContent, startInput.value] = [null, null, "", ""];
      editor.setSound(null);
      list.setRows([]);
      setChildren(messages);
    }
    songId = segment?.id;
    loading = runLatest(segment && ((guard) => loadSong(segment, length, guard)));
  }

  return {
    element,
    render,
    uploadFile: upload.uploadFile,
    shortcuts: [
      ...list.createShortcuts(editor.togglePlayback),
      { keys: ["/"], label: "pick by name", run: () => picker.input.focus() },
      { keys: ["q"], label: "play preview", run: editor.togglePlayback },
      {
        keys: ["Enter"],
        label: "use as preview",
        run: () => list.getSelectedRow()?.useButton.click(),
      },
      ...editor.shortcuts,
      { keys: ["l"], label: "length", run: () => lengthInput.focus() },
      { keys: ["d"], label: "download", run: downloadPreview },
      upload.shortcut,
    ],
  };
}

// A large waveform that zooms and scrolls, and on which a time range can be selected.

import {
  clamp,
  createBox,
  createElement,
  createIconButton,
  createPlayButton,
  createTextButton,
  debounce,
  positionElement,
  setChildren,
} from "../core/dom.js";
import { enableDragOut } from "../core/downloads.js";
import {
  abbreviatePath,
  formatDuration,
  formatMusicalAttributes,
  formatRange,
  formatTime,
  joinDetails,
} from "../core/format.js";
import {
  createSegment,
  isPlaying,
  playSegments,
  prefetchSegment,
  stopPlayback,
} from "../core/player.js";
import { createBeatGrid, createRegionButtons, createTicks } from "./timeline.js";
import { createWaveform, getVisibleRange } from "./waveform.js";

const MIN_RANGE_SECONDS = 0.02;
const DRAG_THRESHOLD_PIXELS = 4;
const ZOOM_FACTOR = 2;
const WHEEL_PIXELS_PER_DOUBLING = 200;
// A selection in a longer sound opens zoomed in, which also avoids decoding the whole file.
const MAX_UNZOOMED_SECONDS = 600;

const getLength = ({ start, end }) => end - start;

/** `onSelect(range, mergeKey)` is called with each new selection. `buttons` join the header. */
export function createWaveformEditor({ onSelect, buttons = [] }) {
  let sound, selection, annotations;
  const waveform = createWaveform(1000);
  const handles = {
    start: createHandle("start", "Start of the selection"),
    end: createHandle("end", "End of the selection"),
  };
  const selectionBox = createBox("div.selection", handles.start, handles.end);
  const [title, details] = [createBox("h2.name"), createBox("p.details")];
  const [selectionText, regionLane] = [createBox("span.times"), createBox("div.region-lane")];
  const beatGrid = createBox("div.beat-grid");
  const ruler = createElement("div.ruler", { ariaHidden: "true" });
  const scrollbar = createElement("input.scrollbar", {
    type: "range",
    ariaLabel: "Scroll the waveform",
    step: "any",
    oninput: () => scrollViewport(scrollbar.valueAsNumber),
  });
  const zoomInButton = createIconButton("plus", "Zoom in", () => zoomViewport(ZOOM_FACTOR));
  const zoomOutButton = createIconButton("minus", "Zoom out", () => zoomViewport(1 / ZOOM_FACTOR));
  const fitButton = createTextButton("Fit", () => setViewport(getWholeRange()));
  const label = createBox("div.label", title, details);
  const element = createElement(
    "section.card.editor",
    { ariaLabel: "Waveform editor" },
    createBox(
      "div.header",
      createPlayButton("Play or stop this sound", togglePlayback),
      label,
      createBox("div.toolbar", selectionText, fitButton, zoomOutButton, zoomInButton, buttons),
    ),
    regionLane,
    waveform.element,
    ruler,
    scrollbar,
  );
  const loadPeaksSoon = debounce(() => sound && waveform.loadPeaks(sound), 80);
  waveform.element.append(beatGrid, selectionBox);
  waveform.element.onpointerdown = startDrag;
  waveform.element.addEventListener("wheel", handleWheel, { passive: false });
  enableDragOut(label, () => [sound, selection]);

  const getWholeRange = () => ({ start: 0, end: sound.duration });
  const isZoomed = () => getLength(waveform.getViewport()) < sound.duration - 1e-6;

  function setViewport({ start, end }) {
    const length = Math.min(Math.max(end - start, MIN_RANGE_SECONDS), sound.duration);
    const clampedStart = clamp(start, 0, sound.duration - length);
    waveform.setViewport({ start: clampedStart, end: clampedStart + length });
    loadPeaksSoon();
    renderTimeline();
    renderSelection();
  }

  function scrollViewport(start) {
    setViewport({ start, end: start + getLength(waveform.getViewport()) });
  }

  /** Zoom about `anchor`, which defaults to the center of the visible part of the selection. */
  function zoomViewport(factor, anchor) {
    if (!sound) return;
    const viewport = waveform.getViewport();
    const { start, end } = selection ?? viewport;
    const center = anchor ?? clamp((start + end) / 2, viewport.start, viewport.end);
    const scale = Math.max(1 / factor, MIN_RANGE_SECONDS / getLength(viewport));
    setViewport({
      start: center + (viewport.start - center) * scale,
      end: center + (viewport.end - center) * scale,
    });
  }

  /** A vertical wheel or a pinch zooms; a horizontal wheel, or Shift, scrolls. */
  function handleWheel(event) {
    const { deltaX, deltaY, shiftKey } = event;
    const isHorizontal = shiftKey || Math.abs(deltaX) > Math.abs(deltaY);
    // With nothing to zoom out of, the wheel scrolls the page.
    if (!isZoomed() && !event.ctrlKey && (isHorizontal || deltaY > 0)) return;
    event.preventDefault();
    const viewport = waveform.getViewport();
    const secondsPerPixel = getLength(viewport) / waveform.element.clientWidth;
    if (isHorizontal) scrollViewport(viewport.start + (deltaX || deltaY) * secondsPerPixel);
    else zoomViewport(2 ** (-deltaY / WHEEL_PIXELS_PER_DOUBLING), waveform.getTimeAt(event));
  }

  function renderTimeline() {
    const viewport = waveform.getViewport();
    const width = waveform.element.clientWidth;
    setChildren(ruler, createTicks(viewport, width));
    setChildren(regionLane, createRegionButtons(annotations.regions ?? [], viewport));
    setChildren(beatGrid, createBeatGrid(annotations, viewport, width));
    fitButton.disabled = scrollbar.disabled = zoomOutButton.disabled = !isZoomed();
    scrollbar.max = `${sound.duration - getLength(viewport)}`;
    scrollbar.value = `${viewport.start}`;
    scrollbar.style.setProperty(
      "--thumb-width",
      `${(100 * getLength(viewport)) / sound.duration}%`,
    );
  }

  function renderSelection() {
    const viewport = waveform.getViewport();
    waveform.setHighlight(selection);
    selectionBox.hidden = !selection;
    selectionText.textContent = selection
      ? joinDetails(formatRange(selection), formatDuration(getLength(selection)))
      : "Drag to select a part";
    if (!selection) return;
    positionElement(selectionBox, selection, viewport);
    for (const [edge, handle] of Object.entries(handles)) {
      const time = selection[edge];
      handle.hidden = time < viewport.start - 1e-3 || time > viewport.end + 1e-3;
      handle.ariaValueMax = `${sound.duration}`;
      handle.ariaValueNow = `${time}`;
      handle.ariaValueText = formatTime(time);
    }
  }

  function moveEdge(edge, time) {
    const min = edge === "start" ? 0 : selection.start + MIN_RANGE_SECONDS;
    const max = edge === "start" ? Math.max(0, selection.end - MIN_RANGE_SECONDS) : sound.duration;
    selection = { ...selection, [edge]: clamp(time, min, max) };
    renderSelection();
  }

  function scrollIntoViewport(time) {
    const viewport = waveform.getViewport();
    if (time < viewport.start || time > viewport.end)
      scrollViewport(time - getLength(viewport) / 2);
  }

  function createHandle(edge, ariaLabel) {
    const onkeydown = (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      const step = getLength(waveform.getViewport()) / (event.shiftKey ? 20 : 200);
      const time = selection[edge] + direction * step;
      scrollIntoViewport(time);
      moveEdge(edge, time);
      onSelect(selection, "nudge");
    };
    const properties = { role: "slider", tabIndex: 0, ariaLabel, ariaValueMin: "0", onkeydown };
    return createElement(`div.handle.${edge}`, properties);
  }

  /** A drag moves a handle or makes a new selection. A click plays from that time. */
  function startDrag(downEvent) {
    if (downEvent.button) return;
    const draggedEdge = Object.keys(handles).find((edge) => handles[edge] === downEvent.target);
    const surface = waveform.element;
    const [anchor, previous] = [waveform.getTimeAt(downEvent), selection];
    let hasMoved = false;
    surface.setPointerCapture(downEvent.pointerId);
    surface.onpointermove = (event) => {
      hasMoved ||= Math.abs(event.clientX - downEvent.clientX) >= DRAG_THRESHOLD_PIXELS;
      if (!hasMoved) return;
      const time = waveform.getTimeAt(event);
      if (draggedEdge) return moveEdge(draggedEdge, previous[draggedEdge] + time - anchor);
      const maxStart = Math.max(0, sound.duration - MIN_RANGE_SECONDS);
      selection = { start: Math.min(anchor, time, maxStart), end: sound.duration };
      moveEdge("end", Math.max(anchor, time));
    };
    surface.onpointerup = surface.onpointercancel = (event) => {
      surface.onpointermove = surface.onpointerup = surface.onpointercancel = null;
      if (event.type === "pointercancel") {
        selection = previous;
        renderSelection();
      } else if (hasMoved) onSelect(selection);
      else if (!draggedEdge) playRange({ start: anchor, end: sound.duration });
    };
  }

  function createRangeSegment(range) {
    const segment = createSegment(sound, range.start, range.end);
    // A selection that reaches the end of a loop still plays once.
    return { ...segment, isLoop: segment.isLoop && range !== selection };
  }

  function playRange(range = selection ?? getWholeRange(), owner = element) {
    playSegments([createRangeSegment(range)], owner, waveform.setTime);
  }

  function togglePlayback() {
    if (isPlaying(element)) stopPlayback();
    else if (sound) playRange();
  }

  function focusHandle(edge) {
    if (!sound) return;
    selection ??= waveform.getViewport();
    scrollIntoViewport(selection[edge]);
    renderSelection();
    handles[edge].focus();
  }

  /**
   * Show a sound, or hide the editor if it is null. `nextAnnotations` may have `regions`
   * (`{start, end, label, type, onclick}`), `beats` and `downbeats`.
   */
  function setSound(nextSound, range = null, nextAnnotations = {}) {
    const isSameSound = nextSound?.id === sound?.id && nextSound?.duration === sound?.duration;
    const previousSelection = selection;
    if (!isSameSound && isPlaying(element)) stopPlayback();
    [sound, annotations] = [nextSound, nextAnnotations];
    element.hidden = !sound;
    if (!sound) return;
    const hasSelection = range?.end && range.start < sound.duration;
    selection = hasSelection
      ? { start: range.start, end: Math.min(range.end, sound.duration) }
      : null;
    title.textContent = title.title = sound.name;
    details.title = sound.path ?? "";
    details.textContent = joinDetails(
      sound.modified && "changed since the scan",
      sound.folder ? abbreviatePath(sound.folder) : "Not in the library",
      formatDuration(sound.duration),
      formatMusicalAttributes(annotations.bpm ? annotations : sound.attributes),
    );
    const viewport = waveform.getViewport();
    const { start, end } = selection ?? getWholeRange();
    const isVisible = isSameSound && start < viewport.end && end > viewport.start;
    const isUnchanged = isSameSound && previousSelection?.start === selection?.start;
    if (!isSameSound) waveform.clearPeaks();
    if (isVisible || isUnchanged) setViewport(viewport);
    else if (selection && sound.duration > MAX_UNZOOMED_SECONDS) {
      const padding = getLength(selection) / 2;
      const padded = { start: start - padding, end: end + padding };
      setViewport(padding < 5 ? getVisibleRange(selection, sound.duration) : padded);
    } else setViewport(getWholeRange());
    loadPeaksSoon.cancel();
    waveform.loadPeaks(sound);
    if (!sound.offline) prefetchSegment(createRangeSegment(selection ?? getWholeRange()));
  }

  return {
    element,
    setSound,
    playRange,
    togglePlayback,
    shortcuts: [
      {
        keys: ["[", "]"],
        label: "edges",
        run: (key) => focusHandle(key === "[" ? "start" : "end"),
      },
      {
        keys: ["z", "x"],
        label: "zoom",
        run: (key) => zoomViewport(key === "z" ? ZOOM_FACTOR : 1 / ZOOM_FACTOR),
      },
    ],
  };
}

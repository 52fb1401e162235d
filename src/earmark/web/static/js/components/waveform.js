// A waveform with a highlighted range and a playhead.

import { api, createLatestTaskRunner, THUMBNAIL_WIDTH } from "../core/api.js";
import {
  createBox,
  createElement,
  createStretchedSvg,
  createSvgElement,
  toFraction,
} from "../core/dom.js";

const SVG_HEIGHT = 100;
const MAX_UNZOOMED_SECONDS = 20;
const [MIN_VIEWPORT_SECONDS, MAX_VIEWPORT_SECONDS] = [10, 30];

/** The viewport for a range: all of a short sound, or else the range with some context. */
export function getVisibleRange({ start, end }, duration) {
  if (duration <= MAX_UNZOOMED_SECONDS) return { start: 0, end: duration };
  const preferredLength = Math.max(3 * (end - start), MIN_VIEWPORT_SECONDS);
  const length = Math.min(preferredLength, MAX_VIEWPORT_SECONDS, duration);
  const padding = Math.max(0, length - (end - start)) / 2;
  const visibleStart = Math.max(0, Math.min(start - padding, duration - length));
  return { start: visibleStart, end: visibleStart + length };
}

function getPeakAmplitude({ lows, highs }) {
  return Math.max(1e-4, ...highs, ...lows.map(Math.abs));
}

/** Draw `peaks` so that the amplitude `fullScale` fills the height. */
function createEnvelope({ lows, highs }, fullScale) {
  const scale = (0.48 * SVG_HEIGHT) / fullScale;
  const formatPoints = (values, offset) =>
    values.map((value, x) => `${x + 0.5} ${(SVG_HEIGHT / 2 - value * scale + offset).toFixed(1)}`);
  const points = [...formatPoints(highs, -0.8), ...formatPoints(lows, 0.8).reverse()];
  const path = createSvgElement("path", { d: `M${points.join("L")}z` });
  return createStretchedSvg(highs.length, SVG_HEIGHT, path);
}

export function createPlayhead() {
  const element = createElement("div.playhead", { hidden: true });
  return {
    element,
    /** Move to `time`, or hide if that is undefined or outside `viewport`. */
    setTime(time, viewport) {
      element.hidden = time === undefined || time < viewport.start || time > viewport.end;
      if (!element.hidden) element.style.left = `${100 * toFraction(time, viewport)}%`;
    },
  };
}

export function createWaveform(columnCount = THUMBNAIL_WIDTH) {
  const layers = [createBox("div.envelope"), createBox("div.envelope.highlighted")];
  const playhead = createPlayhead();
  const element = createBox("div.waveform", layers, playhead.element);
  const runLatest = createLatestTaskRunner((error) => {
    clearPeaks();
    element.dataset.state = "failed";
    layers[0].textContent = error.message;
  });
  let viewport, peaks, highlight;
  let fullScale = 0;
  element.dataset.state = "loading";

  function clearPeaks() {
    [peaks, fullScale] = [null, 0];
    element.dataset.state = "loading";
    for (const layer of layers) layer.replaceChildren();
  }

  /** Position the loaded peaks by their own times, which need not be the viewport's. */
  function updateLayout() {
    if (!viewport) return;
    const toPercent = (seconds) => `${(100 * seconds) / (viewport.end - viewport.start)}%`;
    for (const image of peaks ? layers.map((layer) => layer.querySelector("svg")) : []) {
      image.style.left = toPercent(peaks.start - viewport.start);
      image.style.width = toPercent(peaks.end - peaks.start);
    }
    const { start, end } = highlight ?? viewport;
    const [left, right] = [start, end].map((time) => 100 * toFraction(time, viewport));
    layers[1].style.clipPath = `inset(0 ${100 - right}% 0 ${left}%)`;
  }

  return {
    element,
    clearPeaks,
    getViewport: () => viewport,
    setViewport(range) {
      viewport = range;
      updateLayout();
    },
    setHighlight(range) {
      highlight = range;
      updateLayout();
    },
    /** Fetch and draw the peaks of `sound` in the viewport. */
    loadPeaks: (sound) =>
      runLatest(async (guard) => {
        if (sound.offline) throw new Error("offline");
        const isWhole = viewport.start === 0 && viewport.end >= sound.duration;
        const request =
          isWhole && columnCount === THUMBNAIL_WIDTH
            ? api.getThumbnail(sound.id)
            : api.getWaveform(sound.id, { ...(isWhole ? {} : viewport), width: columnCount });
        peaks = await guard(request);
        // Each sound is normalized, but its scale stays fixed while it scrolls.
        fullScale = Math.max(fullScale, getPeakAmplitude(peaks));
        const image = createEnvelope(peaks, fullScale);
        layers[0].replaceChildren(image);
        layers[1].replaceChildren(image.cloneNode(true));
        element.dataset.state = "drawn";
        updateLayout();
      }),
    setTime: (time) => playhead.setTime(time, viewport),
    /** The time under a pointer event. */
    getTimeAt({ clientX }) {
      const { left, right } = element.getBoundingClientRect();
      const fraction = toFraction(clientX, { start: left, end: right });
      return viewport.start + fraction * (viewport.end - viewport.start);
    },
  };
}

// What the waveform editor draws along its time axis: ticks, regions and the beat grid.

import {
  createBox,
  createElement,
  createStretchedSvg,
  createSvgElement,
  positionElement,
  toFraction,
} from "../core/dom.js";
import { formatTime } from "../core/format.js";

const TICK_INTERVALS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600,
];
const MIN_TICK_PIXELS = 90;
const MIN_GRID_PIXELS = 6;

/** Create the ruler's labels for a `viewport` that is `width` pixels wide. */
export function createTicks(viewport, width) {
  const minInterval = ((viewport.end - viewport.start) * MIN_TICK_PIXELS) / Math.max(width, 200);
  const interval = TICK_INTERVALS.find((step) => step >= minInterval) ?? TICK_INTERVALS.at(-1);
  const ticks = [];
  const lastTime = viewport.end - 0.6 * minInterval;
  for (let index = Math.ceil(viewport.start / interval); index * interval < lastTime; index++) {
    const start = index * interval;
    const tick = createBox("span", formatTime(start, interval < 1 ? 2 : 0));
    ticks.push(positionElement(tick, { start, end: viewport.end }, viewport));
  }
  return ticks;
}

export function createRegionButtons(regions, viewport) {
  return regions
    .filter(({ start, end }) => end > viewport.start && start < viewport.end)
    .map((region) => {
      const { onclick, label } = region;
      const button = createElement("button.region", { onclick, title: label }, label);
      button.dataset.type = region.type;
      return positionElement(button, region, viewport);
    });
}

/** Draw a line at each beat and downbeat, omitting a level whose lines would be too dense. */
export function createBeatGrid(annotations, viewport, width) {
  const paths = ["beats", "downbeats"].map((level) => {
    const times = (annotations[level] ?? []).filter(
      (time) => time >= viewport.start && time <= viewport.end,
    );
    if (!times.length || times.length * MIN_GRID_PIXELS > width) return null;
    const d = times.map((time) => `M${toFraction(time, viewport)} 0v1`).join("");
    return createSvgElement("path", { class: level, d });
  });
  return createStretchedSvg(1, 1, paths);
}

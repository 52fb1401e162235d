// A spectrogram image with a frequency scale and a playhead.

import { createBox, createElement } from "../core/dom.js";
import { createPlayhead } from "./waveform.js";

const DYNAMIC_RANGE_DB = 80;
const COLOR_STOPS = [
  [12, 18, 24],
  [18, 48, 70],
  [16, 112, 120],
  [92, 200, 168],
  [250, 246, 205],
];
const TICK_FREQUENCIES = [300, 1000, 3000, 10000];

/** One RGBA color for each dB. */
const COLOR_MAP = Array.from({ length: DYNAMIC_RANGE_DB + 1 }, (_, level) => {
  const position = (level / DYNAMIC_RANGE_DB) ** 1.3 * (COLOR_STOPS.length - 1);
  const index = Math.min(Math.floor(position), COLOR_STOPS.length - 2);
  const [low, high] = COLOR_STOPS.slice(index);
  return [
    ...low.map((value, channel) => value + (high[channel] - value) * (position - index)),
    255,
  ];
});

/** `spectrogram` is the API's response. */
export function createSpectrogram(spectrogram, label) {
  const { levels, frequencies } = spectrogram;
  const [height, width] = [levels.length, levels[0].length];
  const image = new ImageData(width, height);
  for (const [band, row] of levels.entries()) {
    for (const [x, level] of row.entries())
      image.data.set(COLOR_MAP[level + DYNAMIC_RANGE_DB], 4 * ((height - 1 - band) * width + x));
  }
  const canvas = createElement("canvas", { width, height, role: "img", ariaLabel: label });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const ticks = TICK_FREQUENCIES.map((hz) => {
    const text = hz < 1000 ? `${hz} Hz` : `${hz / 1000} kHz`;
    const tick = createElement("span.frequency-tick", { ariaHidden: "true" }, text);
    tick.style.bottom = `${(100 * frequencies.findIndex((center) => center >= hz)) / height}%`;
    return tick;
  });
  const playhead = createPlayhead();
  return {
    element: createBox("div.spectrogram", canvas, ticks, playhead.element),
    setTime: (time) => playhead.setTime(time, spectrogram),
  };
}

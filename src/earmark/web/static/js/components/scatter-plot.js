// A scatter plot that zooms and pans. It writes pixels directly, to stay fast at 100,000 points.

import { clamp, createElement } from "../core/dom.js";

const HIT_RADIUS_PIXELS = 12;
const DRAG_THRESHOLD_PIXELS = 4;
const WHEEL_PIXELS_PER_DOUBLING = 250;
const MAX_ZOOM = 500;
const PADDING_PIXELS = 16;

/** The pixel offsets of a disc, in an image `width` pixels wide. */
function getDiscOffsets(radius, width) {
  const offsets = [];
  const extent = Math.floor(radius);
  for (let y = -extent; y <= extent; y++) {
    for (let x = -extent; x <= extent; x++)
      if (x * x + y * y <= radius * radius) offsets.push(y * width + x);
  }
  return offsets;
}

/** `onHover(index, event)` is called with the nearest point, or -1; `onClick(index)` likewise. */
export function createScatterPlot({ label, onHover, onClick }) {
  const canvas = createElement("canvas", { role: "img", ariaLabel: label });
  const context = canvas.getContext("2d");
  /** Coordinates are in [-1, 1], and colors are RGBA bytes packed in memory order. */
  let points = { x: [], y: [], colors: new Uint32Array() };
  let camera = { x: 0, y: 0, zoom: 1 };
  let [markers, hoveredIndex, frameRequest, image, isImageStale] = [[], -1, 0, null, true];

  /** The map from data to CSS pixels: `x * scale + left`, and `y * scale + top`. */
  function getTransform() {
    const { clientWidth: width, clientHeight: height } = canvas;
    const scale = (Math.min(width, height) / 2 - PADDING_PIXELS) * camera.zoom;
    return { scale, left: width / 2 - camera.x * scale, top: height / 2 - camera.y * scale };
  }

  function rasterizePoints() {
    const { width, height } = canvas;
    if (image?.width !== width || image?.height !== height) image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(0);
    const ratio = width / canvas.clientWidth;
    const { scale, left, top } = getTransform();
    const radius = ratio * clamp((0.35 * scale) / Math.sqrt(points.x.length), 0.8, 4.5);
    const offsets = getDiscOffsets(radius, width);
    for (let index = 0; index < points.x.length; index++) {
      const x = Math.round((points.x[index] * scale + left) * ratio);
      const y = Math.round((points.y[index] * scale + top) * ratio);
      if (x < radius || y < radius || x >= width - radius || y >= height - radius) continue;
      const [center, color] = [y * width + x, points.colors[index]];
      for (const offset of offsets) pixels[center + offset] = color;
    }
  }

  function draw() {
    frameRequest = 0;
    if (!canvas.clientWidth || !canvas.width) return;
    if (isImageStale) rasterizePoints();
    isImageStale = false;
    context.putImageData(image, 0, 0);
    const ratio = canvas.width / canvas.clientWidth;
    const { scale, left, top } = getTransform();
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.strokeStyle = getComputedStyle(canvas).color;
    const rings = [...markers, { index: hoveredIndex, radius: 7, lineWidth: 2 }];
    for (const { index, radius, lineWidth } of rings.filter(({ index }) => index >= 0)) {
      context.lineWidth = lineWidth;
      context.beginPath();
      context.arc(points.x[index] * scale + left, points.y[index] * scale + top, radius, 0, 7);
      context.stroke();
    }
  }

  function requestDraw(needsRasterizing) {
    isImageStale ||= needsRasterizing;
    if (!frameRequest) frameRequest = requestAnimationFrame(draw);
  }

  function findNearestPoint({ offsetX, offsetY }) {
    const { scale, left, top } = getTransform();
    const [x, y] = [(offsetX - left) / scale, (offsetY - top) / scale];
    let [nearestIndex, minDistance] = [-1, (HIT_RADIUS_PIXELS / scale) ** 2];
    for (let index = 0; index < points.x.length; index++) {
      const distance = (points.x[index] - x) ** 2 + (points.y[index] - y) ** 2;
      if (distance < minDistance) [nearestIndex, minDistance] = [index, distance];
    }
    return nearestIndex;
  }

  function setHoveredIndex(index, event) {
    if (index === hoveredIndex) return;
    hoveredIndex = index;
    onHover(index, event);
    requestDraw(false);
  }

  function setCamera(x, y, zoom) {
    camera = { x: clamp(x, -1.2, 1.2), y: clamp(y, -1.2, 1.2), zoom };
    requestDraw(true);
  }

  /** Zoom about a position in CSS pixels. */
  function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const { scale } = getTransform();
    const zoom = clamp(camera.zoom * factor, 1, MAX_ZOOM);
    const shift = (1 - camera.zoom / zoom) / scale;
    const [dx, dy] = [x - canvas.clientWidth / 2, y - canvas.clientHeight / 2];
    setCamera(camera.x + dx * shift, camera.y + dy * shift, zoom);
  }

  let drag = null;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    drag = { x: event.clientX, y: event.clientY, camera, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return setHoveredIndex(findNearestPoint(event), event);
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.hasMoved ||= Math.hypot(dx, dy) >= DRAG_THRESHOLD_PIXELS;
    if (!drag.hasMoved) return;
    const { scale } = getTransform();
    setHoveredIndex(-1, event);
    setCamera(drag.camera.x - dx / scale, drag.camera.y - dy / scale, camera.zoom);
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.hasMoved) onClick(findNearestPoint(event));
    drag = null;
  };
  canvas.onpointercancel = () => {
    drag = null;
  };
  canvas.onpointerleave = (event) => setHoveredIndex(-1, event);
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      zoomBy(2 ** (-event.deltaY / WHEEL_PIXELS_PER_DOUBLING), event.offsetX, event.offsetY);
    },
    { passive: false },
  );
  new ResizeObserver(() => {
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    requestDraw(true);
  }).observe(canvas);

  return {
    element: canvas,
    zoomBy,
    resetCamera: () => setCamera(0, 0, 1),
    setPoints(nextPoints) {
      [points, markers, hoveredIndex] = [nextPoints, [], -1];
      requestDraw(true);
    },
    /** Draw rings, given as `{index, radius, lineWidth}`, around points. */
    setMarkers(nextMarkers) {
      markers = nextMarkers;
      requestDraw(false);
    },
  };
}

// The map: the filtered library in two dimensions, colored by category.

import { createScatterPlot } from "../components/scatter-plot.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import {
  createBox,
  createElement,
  createIconButton,
  createTextButton,
  setChildren,
} from "../core/dom.js";
import { capitalize, formatCount, joinDetails } from "../core/format.js";
import { createSegment, playSegments, prefetchSegment } from "../core/player.js";
import { formatTaskProgress, isBusy, onTasksPolled, trackTasks } from "../core/tasks.js";

// Distinguishable on both the light and the dark background.
const CATEGORY_COLORS = [
  0x2b8fd6, 0xe8772e, 0x2fa866, 0xd94f70, 0x9467d8, 0xc7a312, 0x1fb3b3, 0xd265c4, 0x9c6b45,
  0x84ad2b, 0x5468e0, 0xe04438,
];
const UNCATEGORIZED_COLOR = 0x8c959c;
const MAX_HOVER_SECONDS = 3;

const getColor = (index) =>
  index < 0 ? UNCATEGORIZED_COLOR : CATEGORY_COLORS[index % CATEGORY_COLORS.length];

/** Pack `0xRRGGBB` as the opaque pixel that an `ImageData` holds. */
function packPixel(color) {
  return new Uint32Array(Uint8Array.of(color >> 16, color >> 8, color, 255).buffer)[0];
}

function createLegendItem(name, index) {
  const swatch = createBox("span.swatch");
  swatch.style.background = `#${getColor(index).toString(16).padStart(6, "0")}`;
  return createBox("li", swatch, capitalize(name));
}

/** `onChoose(id)` is called when a point is clicked. */
export function createMap(onChoose) {
  const caption = createElement("h2.caption", { role: "status" });
  const tooltip = createElement("div.map-tooltip", { hidden: true });
  const legend = createElement("ul.map-legend", { ariaLabel: "Categories" });
  const plot = createScatterPlot({
    label: "Map of the sounds. The list of results offers the same sounds to the keyboard.",
    onHover: auditionPoint,
    onClick: (index) => index >= 0 && onChoose(`${ids[index]}`),
  });
  const element = createElement(
    "section.card.map",
    { ariaLabel: "Map", hidden: true },
    createBox(
      "div.header",
      caption,
      createBox(
        "div.toolbar",
        createTextButton("Fit", plot.resetCamera),
        createIconButton("minus", "Zoom out of the map", () => plot.zoomBy(1 / 2)),
        createIconButton("plus", "Zoom into the map", () => plot.zoomBy(2)),
      ),
    ),
    createBox("div.map-plot", plot.element, tooltip),
    legend,
  );
  const runLatest = createLatestTaskRunner((error) => {
    loadedKey = null;
    caption.textContent = error.message;
  });
  // A point that cannot be loaded says why in its tooltip.
  const runLatestHover = createLatestTaskRunner((error) => setChildren(tooltip, error.message));
  let [ids, indicesById, filter, loadedKey] = [[], new Map(), null, null];
  let marked = { examples: [], hits: [] };
  let hoveredId = null;
  let isAuditioning = false;

  /** Audition the hovered point. One request is in flight at a time, so a sweep queues none. */
  async function auditionPoint(index, event) {
    hoveredId = index < 0 ? null : `${ids[index]}`;
    tooltip.hidden = index < 0;
    if (index < 0) return;
    const isOnRight = event.offsetX > plot.element.clientWidth / 2;
    tooltip.style.left = `${event.offsetX}px`;
    tooltip.style.top = `${event.offsetY}px`;
    tooltip.classList.toggle("flipped", isOnRight);
    if (isAuditioning) return;
    isAuditioning = true;
    for (let id = null; hoveredId && id !== hoveredId;) {
      id = hoveredId;
      await runLatestHover(async () => {
        const sound = await api.getSound(id);
        setChildren(tooltip, joinDetails(sound.name, sound.categories[0]?.name));
        const end = Math.min(sound.duration, MAX_HOVER_SECONDS);
        const segment = { ...createSegment(sound, 0, end), isLoop: false };
        if (!sound.offline) await prefetchSegment(segment);
        if (hoveredId && !sound.offline) playSegments([segment], element);
      });
    }
    isAuditioning = false;
  }

  function renderMarkers() {
    const createMarkers = (sounds, radius, lineWidth) =>
      sounds.map(({ id }) => ({ index: indicesById.get(Number(id)) ?? -1, radius, lineWidth }));
    plot.setMarkers([
      ...createMarkers(marked.hits, 6, 1),
      ...createMarkers(marked.examples, 10, 3),
    ]);
  }

  /** With `canProject`, sounds that have no position yet are given one by a background task. */
  async function loadPoints(canProject, guard, signal) {
    const map = await guard(api.getMap(filter, signal));
    const palette = [-1, ...map.categories.keys()].map((index) => packPixel(getColor(index)));
    const colors = Uint32Array.from(map.category_indices, (index) => palette[index + 1]);
    ids = map.ids;
    indicesById = new Map(ids.map((id, index) => [id, index]));
    plot.setPoints({ x: Float32Array.from(map.x), y: Float32Array.from(map.y), colors });
    renderMarkers();
    const usedIndices = new Set(map.category_indices);
    setChildren(
      legend,
      map.categories.map((name, index) => usedIndices.has(index) && createLegendItem(name, index)),
      usedIndices.has(-1) && usedIndices.size > 1 && createLegendItem("no category", -1),
    );
    caption.textContent = `${formatCount(ids.length, "sound")} · hover to play, click to search`;
    if (canProject && map.pending) await trackTasks(api.startTask("map"));
  }

  function refresh(canProject = true) {
    if (element.hidden || !filter || JSON.stringify(filter) === loadedKey) return;
    loadedKey = JSON.stringify(filter);
    runLatest((guard, signal) => loadPoints(canProject, guard, signal));
  }

  onTasksPolled((tasks, finished) => {
    if (isBusy(tasks?.map)) caption.textContent = formatTaskProgress("map", tasks.map);
    if (!finished.includes("map")) return;
    loadedKey = null;
    if (tasks.map.error) caption.textContent = tasks.map.error;
    else refresh(false);
  });

  return {
    element,
    invalidate: () => (loadedKey = null),
    setFilter(nextFilter) {
      filter = nextFilter;
      refresh();
    },
    setVisible(isVisible) {
      if (element.hidden === !isVisible) return;
      element.hidden = !isVisible;
      refresh();
    },
    setMarkers(examples, hits) {
      marked = { examples, hits };
      renderMarkers();
    },
  };
}

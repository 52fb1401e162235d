// The list row for a library file, or for a hit in one.

import { buildSoundUrl } from "../core/api.js";
import { createBox, createElement, createIconButton, positionElement } from "../core/dom.js";
import { copyPath, downloadStream, enableDragOut } from "../core/downloads.js";
import {
  abbreviatePath,
  formatDuration,
  formatEncoding,
  formatMusicalAttributes,
  formatNumber,
  formatTime,
  joinDetails,
} from "../core/format.js";
import { createSegment, playSegments } from "../core/player.js";
import { openCollectionDialog, toggleFavorite } from "./collections.js";
import { openMenu } from "./menu.js";
import { createWaveform, getVisibleRange } from "./waveform.js";

/**
 * @typedef {object} Action
 * @property {string} key Its shortcut.
 * @property {any} icon
 * @property {string} label
 * @property {() => unknown} run
 * @property {boolean} [isInline] Whether it has a button in the row, rather than in the menu.
 */

// Playback of a hit is padded, so that neither its attack nor its decay is cut.
const [PRE_ROLL_SECONDS, POST_ROLL_SECONDS] = [0.02, 0.25];

const waveformLoaders = new WeakMap();
const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries)
      if (isIntersecting) waveformLoaders.get(target)();
  },
  { rootMargin: "60px" },
);

/**
 * Whether a hit covers only part of its file.
 * @param {import("../core/api.js").Hit} hit
 */
export function isPartialHit({ start, end, duration }) {
  return end - start < 0.9 * duration;
}

/** @returns {Action[]} */
function createFileActions(sound) {
  return [
    {
      key: "d",
      icon: "download",
      label: "Download the file",
      run: () => downloadStream(buildSoundUrl(sound.id, "file")),
    },
    { key: "c", icon: "copy", label: "Copy the path", run: () => copyPath(sound) },
    {
      key: "a",
      icon: "list",
      label: "Add to a collection",
      run: () => openCollectionDialog(sound),
    },
  ];
}

function createAttributeCell({ attributes, categories }) {
  const { kind, loudness_lufs: loudness } = attributes;
  const tooltip = [
    categories.map(({ name, confidence }) => `${name} ${confidence.toFixed(2)}`).join(", "),
    formatEncoding(attributes),
    loudness != null && `${formatNumber(loudness)} LUFS`,
  ];
  return createElement(
    "div.attributes",
    { title: tooltip.filter(Boolean).join("\n") },
    createBox("div", formatMusicalAttributes(attributes)),
    createBox("div.details", joinDetails(kind, categories[0]?.name)),
  );
}

/**
 * `summary` is an element that precedes the buttons, and `actions` add to those of every file.
 * `details` replaces the line under the name.
 * @param {import("../core/api.js").Hit} sound
 * @param {{actions: Action[], summary?: Element, details?: string}} options
 */
export function createSoundRow(sound, { actions, summary, details }) {
  // The stored range of a file that was edited since the scan may no longer exist.
  const isPartial = isPartialHit(sound) && sound.start < sound.duration;
  const wholeRange = { start: 0, end: sound.duration };
  const range = isPartial ? { start: sound.start, end: sound.end } : wholeRange;
  const viewport = getVisibleRange(range, sound.duration);
  const isZoomed = viewport.end - viewport.start < sound.duration;
  const isLoop = createSegment(sound).isLoop;
  const segment =
    isPartial && !isLoop
      ? createSegment(
          sound,
          Math.max(0, range.start - PRE_ROLL_SECONDS),
          Math.min(sound.duration, range.end + POST_ROLL_SECONDS),
        )
      : createSegment(sound);

  const waveform = createWaveform();
  waveform.setViewport(viewport);
  waveform.setHighlight(range);
  const waveformCell = createBox(
    "div.waveform-cell",
    waveform.element,
    isZoomed && createBox("div.overview", positionElement(createBox("div"), viewport, wholeRange)),
  );

  const allActions = [...actions, ...createFileActions(sound)];
  const favoriteButton = createIconButton("star", "Favourite", () => toggleFavorite(sound));
  const menuButton = createIconButton(
    "ellipsis",
    "More actions",
    () =>
      openMenu(
        menuButton,
        allActions.filter(({ isInline }) => !isInline),
      ),
    { ariaHasPopup: "menu" },
  );
  const inlineButtons = allActions
    .filter(({ isInline }) => isInline)
    .map(({ icon, label, run }) => createIconButton(icon, label, run, { disabled: sound.offline }));
  const status = (sound.offline && "offline") || (sound.modified && "changed since the scan");
  const element = createElement(
    "li.row",
    { ariaLabel: sound.name },
    createElement(
      "div.label",
      { title: `${sound.path}\n${sound.description}`.trim() },
      createBox("div.name", sound.name),
      createBox(
        "div.details",
        joinDetails(
          status,
          details ?? joinDetails(abbreviatePath(sound.folder), sound.description),
        ),
      ),
    ),
    waveformCell,
    createBox(
      "div.duration",
      createBox("div", formatDuration(sound.duration)),
      range.start >= 0.5 &&
        createBox("div.details", `at ${formatTime(range.start, range.start < 60 ? 1 : 0)}`),
    ),
    createAttributeCell(sound),
    summary,
    createBox("div.actions", favoriteButton, inlineButtons, menuButton),
  );
  if (!sound.offline) {
    enableDragOut(element, () => [sound]);
    if (isPartial) enableDragOut(waveformCell, () => [sound, range]);
  }

  let peaksPromise;
  const loadWaveform = () => {
    visibilityObserver.unobserve(element);
    peaksPromise ??= waveform.loadPeaks(sound);
    return peaksPromise;
  };
  waveformLoaders.set(element, loadWaveform);
  visibilityObserver.observe(element);

  function setFavorite(isFavorite) {
    sound.favorite = isFavorite;
    favoriteButton.ariaPressed = `${isFavorite}`;
  }
  setFavorite(sound.favorite);

  return {
    element,
    sound,
    loadWaveform,
    setFavorite,
    segment: sound.offline ? null : segment,
    runAction: (key) =>
      key === "s" ? toggleFavorite(sound) : allActions.find((action) => action.key === key)?.run(),
    /** Play the hit, or from the time at which `click` hit the waveform. */
    play(click) {
      const start = waveform.element.contains(click?.target ?? null)
        ? waveform.getTimeAt(click)
        : segment.start;
      const end = start < segment.end ? segment.end : viewport.end;
      playSegments([createSegment(sound, start, end)], element, waveform.setTime);
      loadWaveform();
    },
  };
}

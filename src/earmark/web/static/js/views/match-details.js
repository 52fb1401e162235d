// The Why dialog: the spectrograms of an example and a hit, with their matched segments joined.

import { createList } from "../components/list.js";
import { createErrorMessage } from "../components/messages.js";
import { createSpectrogram } from "../components/spectrogram.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import {
  createBox,
  createElement,
  createIconButton,
  createPlayButton,
  createStretchedSvg,
  createSvgElement,
  positionElement,
  setChildren,
  toFraction,
} from "../core/dom.js";
import { capitalize, formatRange } from "../core/format.js";
import { isPlaying, playSegments, stopPlayback } from "../core/player.js";
import { navigate } from "../core/router.js";
import { createHints, dispatchShortcut } from "../core/shortcuts.js";

// A longer segment is cropped to its matched part.
const MAX_UNCROPPED_SECONDS = 10;

const toRange = ([start, end]) => ({ start, end });

function createMeter(value) {
  const bar = createBox("div");
  bar.style.width = `${100 * value}%`;
  return createElement("div.meter", { ariaHidden: "true" }, bar);
}

function createScoreTable(title, scores) {
  const cells = Object.entries(scores).flatMap(([name, value]) => [
    createBox("dt", capitalize(name)),
    createBox("dd", createMeter(value), value.toFixed(2)),
  ]);
  return (
    cells.length > 0 && createBox("div", createBox("h3", title), createBox("dl.score-table", cells))
  );
}

/** A band from `ranges[0]` in the upper spectrogram to `ranges[1]` in the lower. */
function createConnector(ranges, panels) {
  const [[a0, a1], [b0, b1]] = ranges.map(({ start, end }, index) =>
    [start, end].map((time) => toFraction(time, panels[index])),
  );
  const inset = Math.min(0.002, (a1 - a0) / 4, (b1 - b0) / 4);
  const [left0, right0, left1, right1] = [a0 + inset, a1 - inset, b0 + inset, b1 - inset];
  const leftEdge = `M${left0} 0C${left0} .5 ${left1} .5 ${left1} 1`;
  return createSvgElement("path", {
    d: `${leftEdge}H${right1}C${right1} .5 ${right0} .5 ${right0} 0z`,
  });
}

/** Load the spectrogram and the caption for one side of the comparison. */
async function loadPanel(role, segment, matchedRanges, signal) {
  const sound = await api.getSound(segment.id);
  let range = { start: segment.start ?? 0, end: segment.end ?? sound.duration };
  if (range.end - range.start > MAX_UNCROPPED_SECONDS && matchedRanges.length) {
    const times = matchedRanges.flat();
    range = { start: Math.min(...times), end: Math.max(...times) };
  }
  const response = await api.getSpectrogram(sound.id, range, signal);
  const spectrogram = createSpectrogram(response, `Spectrogram of ${sound.name}`);
  const togglePlayback = () =>
    isPlaying(caption)
      ? stopPlayback()
      : playSegments([{ id: sound.id, ...range }], caption, spectrogram.setTime);
  const caption = createBox(
    "div.panel-caption",
    createPlayButton(`Play or stop the ${role}`, togglePlayback),
    createBox("b", capitalize(role)),
    createBox("span.name", sound.name),
    createBox("span.times", formatRange(range)),
  );
  return { ...range, id: sound.id, spectrogram, caption, togglePlayback };
}

/** A row that plays both segments of a match in turn, and highlights them. */
function createMatchRow(match, number, panels) {
  const ranges = [toRange(match.a), toRange(match.b)];
  const connector = createConnector(ranges, panels);
  const outlines = panels.map((panel, index) =>
    positionElement(createBox("div.segment"), ranges[index], panel),
  );
  const overlays = [connector, ...outlines];
  const segments = panels.map(({ id }, index) => ({ id, ...ranges[index] }));
  const element = createElement(
    "li.row.match-row",
    { ariaLabel: `pair ${number}` },
    createBox("span.times", formatRange(ranges[0], 3)),
    createBox("span.details", "with"),
    createBox("span.times", formatRange(ranges[1], 3)),
    createMeter(match.weight),
    createBox("span.score", match.weight.toFixed(2)),
  );
  const setHighlight = (className, isOn) => {
    for (const overlay of overlays) overlay.classList.toggle(className, isOn);
  };
  connector.style.setProperty("--weight", match.weight);
  for (const [index, panel] of panels.entries()) panel.spectrogram.element.append(outlines[index]);
  for (const target of [element, ...overlays]) {
    target.onpointerenter = () => setHighlight("hovered", true);
    target.onpointerleave = () => setHighlight("hovered", false);
  }
  element.addEventListener("focusin", () => setHighlight("focused", true));
  element.addEventListener("focusout", () => setHighlight("focused", false));
  for (const overlay of overlays) {
    overlay.onclick = () => {
      element.focus();
      element.click();
    };
  }
  const onTime = (time, playingIndex) => {
    for (const [index, { spectrogram }] of panels.entries())
      spectrogram.setTime(index === playingIndex && time <= ranges[index].end ? time : undefined);
  };
  return {
    element,
    connector,
    segment: segments[0],
    play: () => playSegments(segments, element, onTime),
  };
}

export function createMatchDetails() {
  const matchList = createList("Matched pairs");
  const [title, body] = [createBox("h2"), createBox("div.body")];
  let [panels, currentKey] = [[], null];
  const shortcuts = [
    ...matchList.createShortcuts().filter(({ label }) => label),
    {
      keys: ["q", "h"],
      label: "play query, hit",
      run: (key) => panels[key === "q" ? 0 : 1]?.togglePlayback(),
    },
    { keys: ["Escape"], label: "close", run: closeDialog },
    { keys: ["w"], run: closeDialog },
  ];
  const element = createElement(
    "dialog.match-details",
    { ariaLabel: "Why it matches", oncancel: closeDialog },
    createElement(
      "div.header",
      { tabIndex: -1, autofocus: true },
      title,
      createIconButton("close", "Close", closeDialog),
    ),
    body,
    createBox("div.legend", createHints(shortcuts)),
  );
  const runLatest = createLatestTaskRunner((error) => setChildren(body, createErrorMessage(error)));
  addEventListener("keydown", (event) => element.open && dispatchShortcut(event, shortcuts));
  element.addEventListener("click", (event) => event.target === element && closeDialog());

  function closeDialog() {
    if (!currentKey) return;
    setHit(null);
    if (history.state?.mergeKey === "why") history.back();
    else navigate("search", { why: null });
  }

  async function loadComparison({ examples, ranking }, hit, guard, signal) {
    const b = { id: hit.id, start: hit.start, end: hit.end };
    const requests = examples.map((a) => api.compareSounds({ a, b, focus: ranking.focus }, signal));
    const comparisons = await guard(Promise.all(requests));
    // With several examples, the closest one is the one that explains the hit.
    const scores = comparisons.map(({ score }) => score);
    const closestIndex = scores.indexOf(Math.max(...scores));
    const { matches } = comparisons[closestIndex];
    const role = examples.length > 1 ? "closest example" : "query";
    panels = await guard(
      Promise.all([
        loadPanel(
          role,
          examples[closestIndex],
          matches.map((match) => match.a),
          signal,
        ),
        loadPanel(
          "hit",
          b,
          matches.map((match) => match.b),
          signal,
        ),
      ]),
    );
    const rows = matches.map((match, index) => createMatchRow(match, index + 1, panels));
    const connectors = createStretchedSvg(
      1,
      1,
      rows.map((row) => row.connector),
    );
    const [upper, lower] = panels;
    matchList.setRows(rows);
    matchList.prefetchNeighbors();
    setChildren(
      body,
      upper.caption,
      upper.spectrogram.element,
      createBox("div.connectors", connectors),
      lower.spectrogram.element,
      lower.caption,
      createBox(
        "div.breakdown",
        createBox(
          "div",
          createBox("h3", "Matched pairs"),
          rows.length ? matchList.element : createBox("p.details", "They were compared as wholes."),
        ),
        createBox(
          "div.score-tables",
          createScoreTable("Alike in", hit.aspects),
          createScoreTable("The ranking is made of", hit.factors),
        ),
      ),
    );
  }

  /** Open the dialog for a `hit` of `search`, or close it if there is no hit. */
  function setHit(hit, search) {
    const key = hit && search.examples.length ? JSON.stringify([hit, search.examples]) : null;
    if (key === currentKey) return;
    currentKey = key;
    stopPlayback();
    panels = [];
    matchList.setRows([]);
    runLatest(key && ((guard, signal) => loadComparison(search, hit, guard, signal)));
    if (!key) return element.close();
    const score = createBox("span.score", hit.relevance.toFixed(2));
    setChildren(title, "Why it matches", score, createBox("span.verdict", hit.verdict));
    title.dataset.verdict = hit.verdict;
    setChildren(body, createBox("p.details", "Comparing…"));
    element.showModal();
  }

  return { element, setHit };
}

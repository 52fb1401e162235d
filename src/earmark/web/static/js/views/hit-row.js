// The row for a search result: its score, and the actions that refine the search.

import { createSoundRow } from "../components/row.js";
import { buildSoundUrl } from "../core/api.js";
import { createBox, createElement, createTextButton } from "../core/dom.js";
import { downloadResponse } from "../core/downloads.js";
import { joinDetails } from "../core/format.js";
import { getParams, navigate, serializeSegment } from "../core/router.js";
import { searchWithExample, serializeExample } from "./search-params.js";

// These name an embedding, not an audible property.
const EMBEDDING_ASPECTS = ["learned", "model"];

function addExample(name, hit) {
  const examples = new Set([...getParams().getAll(name), serializeExample(hit)]);
  navigate("search", { [name]: [...examples] }, { keepState: true });
}

function createScoreCell(hit, onExpand) {
  const { score, relevance, verdict, aspects, factors, more, copy_paths: copyPaths } = hit;
  const closestAspects = Object.keys(aspects)
    .filter((name) => !EMBEDDING_ASPECTS.includes(name))
    .sort((a, b) => aspects[b] - aspects[a]);
  const tooltip = Object.entries({ score, ...aspects, ...factors }).map(
    ([name, value]) => `${name} ${value.toFixed(2)}`,
  );
  const copyCount = copyPaths.length;
  const details = joinDetails(
    copyCount && `+${copyCount} ${copyCount > 1 ? "copies" : "copy"}`,
    verdict !== "same recording" && closestAspects.slice(0, 2).join(", "),
  );
  const expander =
    more > 0 &&
    onExpand &&
    createTextButton(`+${more} in file`, onExpand, { ariaExpanded: "false" });
  const element = createElement(
    "div.score-cell",
    { title: [...tooltip, ...copyPaths].join("\n") },
    createBox(
      "div",
      createBox("span.score", relevance.toFixed(2)),
      createBox("span.verdict", verdict),
    ),
    createBox("div.details", expander, details),
  );
  element.dataset.verdict = verdict;
  return { element, expander };
}

/**
 * `canExplain` says that there is an example to compare the hit with. `onExpand` is called to
 * show or hide the other hits in its file.
 * @param {import("../core/api.js").Hit} hit
 */
export function createHitRow(hit, { canExplain, onExpand = null }) {
  const isScored = hit.score !== undefined;
  const scoreCell = isScored ? createScoreCell(hit, onExpand) : null;
  const actions = [
    {
      key: "Enter",
      icon: "search",
      label: "Search with this",
      isInline: true,
      run: () => searchWithExample(serializeExample(hit)),
    },
    isScored && {
      key: "+",
      icon: "plus",
      label: "More like this",
      isInline: true,
      run: () => addExample("like", hit),
    },
    isScored && {
      key: "-",
      icon: "minus",
      label: "Less like this",
      isInline: true,
      run: () => addExample("unlike", hit),
    },
    canExplain && {
      key: "w",
      icon: "question",
      label: "Why it matches",
      run: () =>
        navigate("search", { why: serializeSegment(hit) }, { keepState: true, mergeKey: "why" }),
    },
    scoreCell?.expander && {
      key: "i",
      icon: "chevron",
      label: "Other hits in the file",
      run: onExpand,
    },
    isScored && {
      key: "p",
      icon: "scissors",
      label: "Download the passage",
      run: () =>
        downloadResponse(buildSoundUrl(hit.id, "passage", { start: hit.start, end: hit.end })),
    },
  ];
  const row = createSoundRow(hit, {
    actions: actions.filter(Boolean),
    summary: scoreCell?.element,
  });
  return { ...row, expander: scoreCell?.expander };
}

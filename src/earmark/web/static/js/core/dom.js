// Element factories. Strings only ever become text nodes, never markup.

const ICON_PATHS = {
  play: "M8 5.5v13l10.5-6.5z",
  stop: "M7 7h10v10H7z",
  search: "M10.5 17a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13zM15.5 15.5 20 20",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  question:
    "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM9.5 9.5a2.5 2.5 0 1 1 3.6 2.2c-.7.4-1.1.9-1.1 1.7M12 16.7v.1",
  scissors:
    "M6.5 20a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5zM17.5 20a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5zM8 15.5 17 4M16 15.5 7 4",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 19.5h14",
  upload: "M12 16V5M7.5 9.5 12 5l4.5 4.5M5 19.5h14",
  copy: "M9 9h11v11H9zM15 5.5V4H4v11h1.5",
  close: "M6 6l12 12M18 6 6 18",
  microphone: "M9 6.5a3 3 0 0 1 6 0V11a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
  theme: "M12 20a8 8 0 1 0 0-16 8 8 0 0 0 0 16zM12 4v16M12 8h6.5M12 12h8M12 16h6.5",
  star: "m12 4 2.5 5.2 5.7.8-4.1 4 1 5.6-5.1-2.7-5.1 2.7 1-5.6-4.1-4 5.7-.8z",
  list: "M4 7h12M4 12h12M4 17h7M18 14v6M15 17h6",
  ellipsis: "M5.5 12h.5M11.75 12h.5M18 12h.5",
  chevron: "m9.5 7 5 5-5 5",
  arrow: "M12 19V5M7 10l5-5 5 5",
  loop: "M5 12v-1a4 4 0 0 1 4-4h10M16 4l3 3-3 3M19 12v1a4 4 0 0 1-4 4H5M8 20l-3-3 3-3",
  map: "M4 4v16h16M9 14h.5M12 9h.5M15 14h.5M18 7h.5",
  pencil: "M5 19v-3.5L16 4.5 19.5 8 8.5 19z",
};

/**
 * Create an element from a tag with optional classes, such as `"a.button.quiet"`.
 * Falsy children are omitted.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} selector
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(/** @type {Tag} */ (tag)), properties);
  if (classes.length) element.classList.add(...classes);
  return setChildren(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} element
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(2).filter(Boolean));
  return element;
}

/** Create an element that has no properties. */
export function createBox(selector, ...children) {
  return /** @type {HTMLElement} */ (createElement(selector, {}, ...children));
}

export function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return setChildren(element, ...children);
}

/** Create an SVG image that is stretched to fill its box. */
export function createStretchedSvg(width, height, ...children) {
  const attributes = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" };
  return createSvgElement("svg", { ...attributes, "aria-hidden": true }, ...children);
}

const iconTemplates = {};

/** @param {keyof typeof ICON_PATHS} name */
export function createIcon(name) {
  iconTemplates[name] ??= createSvgElement(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": true },
    createSvgElement("path", { d: ICON_PATHS[name] }),
  );
  return iconTemplates[name].cloneNode(true);
}

/** @param {keyof typeof ICON_PATHS} icon */
export function createIconButton(icon, label, onclick, properties = {}) {
  return createElement(
    "button.icon-button",
    { ariaLabel: label, title: label, onclick, ...properties },
    createIcon(icon),
  );
}

export function createTextButton(label, onclick, properties = {}) {
  return createElement("button.text-button", { onclick, ...properties }, label);
}

/** The button shows a stop icon while an ancestor has the class "playing". */
export function createPlayButton(label, onclick) {
  const icons = [createIcon("play"), createIcon("stop")];
  return createElement("button.icon-button.play-button", { ariaLabel: label, onclick }, icons);
}

export function createField(label, control) {
  return createBox("label.field", createBox("span", label), control);
}

/** `options` are `[value, label]` pairs. */
export function createSelect(options, properties) {
  const children = options.map(([value, label]) => createElement("option", { value }, label));
  return createElement("select", properties, children);
}

/** Position `element` over `range`, inside a parent that displays the range `viewport`. */
export function positionElement(element, range, viewport) {
  const [left, right] = [range.start, range.end].map((time) => toFraction(time, viewport));
  element.style.left = `${100 * left}%`;
  element.style.width = `${100 * (right - left)}%`;
  return element;
}

/** The position of `time` in `range`, clamped to [0, 1]. */
export function toFraction(time, range) {
  return clamp((time - range.start) / (range.end - range.start), 0, 1);
}

export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Delay `callback` until calls pause for `delayMs`. The result has `cancel` and `isPending`. */
export function debounce(callback, delayMs) {
  let timer = null;
  const cancel = () => {
    clearTimeout(timer);
    timer = null;
  };
  const schedule = () => {
    cancel();
    timer = setTimeout(() => {
      timer = null;
      callback();
    }, delayMs);
  };
  return Object.assign(schedule, { cancel, isPending: () => timer !== null });
}

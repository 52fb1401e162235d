// A text input with a list of suggestions.

import { createLatestTaskRunner } from "../core/api.js";
import { clamp, createBox, createElement, debounce, setChildren } from "../core/dom.js";
import { showError } from "../core/notifications.js";

let comboboxCount = 0;

/**
 * `fetchOptions(text, signal)` resolves to the values to suggest, and `renderOption(value)`
 * returns an option's children. `onChoose(value)` is called for a click or for Enter. With
 * `onSubmit`, no option is active at first, and Enter then calls it with the text.
 */
export function createCombobox(options) {
  const { label, placeholder = label, emptyText, fetchOptions, renderOption } = options;
  const { onChoose, onSubmit } = options;
  const id = `combobox-${comboboxCount++}`;
  const listbox = createElement("ul.listbox", {
    id,
    role: "listbox",
    ariaLabel: "Suggestions",
    hidden: true,
    // A click on an option must not blur the input, which would close the list first.
    onmousedown: (event) => event.preventDefault(),
  });
  const input = createElement("input", {
    type: "text",
    role: "combobox",
    placeholder,
    ariaLabel: label,
    ariaAutoComplete: "list",
    ariaExpanded: "false",
    spellcheck: false,
    maxLength: 1000,
  });
  input.setAttribute("aria-controls", id);
  const runLatest = createLatestTaskRunner(showError);
  const minIndex = onSubmit ? -1 : 0;
  let [values, activeIndex, fetchedText] = [[], minIndex, ""];

  function renderOptions(nextValues) {
    values = nextValues ?? [];
    listbox.hidden = !nextValues || !(values.length || emptyText);
    input.ariaExpanded = `${!listbox.hidden}`;
    const items = values.map((value, index) =>
      createElement(
        "li",
        { id: `${id}-${index}`, role: "option", onclick: () => onChoose(value) },
        renderOption(value),
      ),
    );
    const emptyItem = createElement(
      "li.details",
      { role: "option", ariaDisabled: "true" },
      emptyText,
    );
    setChildren(listbox, items.length ? items : emptyItem);
    setActiveIndex(minIndex);
  }

  function setActiveIndex(index) {
    activeIndex = clamp(index, minIndex, values.length - 1);
    for (const [itemIndex, item] of [...listbox.children].entries())
      item.ariaSelected = `${itemIndex === activeIndex}`;
    input.setAttribute("aria-activedescendant", listbox.children[activeIndex]?.id ?? "");
    listbox.children[activeIndex]?.scrollIntoView({ block: "nearest" });
  }

  function refreshOptions() {
    refreshSoon.cancel();
    return runLatest(async (guard, signal) => {
      const text = input.value.trim();
      const isFocused = document.activeElement === input;
      renderOptions(isFocused ? await guard(fetchOptions(text, signal)) : null);
      fetchedText = text;
    });
  }

  async function handleEnter() {
    // Enter applies to the current text, for which the options may not have arrived.
    if (input.value.trim() !== fetchedText) await refreshOptions();
    if (values[activeIndex]) onChoose(values[activeIndex]);
    else onSubmit?.(input.value.trim());
  }

  const refreshSoon = debounce(refreshOptions, 80);
  input.oninput = refreshSoon;
  input.onfocus = input.onblur = refreshOptions;
  input.onkeydown = (event) => {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (direction) {
      event.preventDefault();
      setActiveIndex(activeIndex + direction);
    } else if (event.key === "Enter" && !event.isComposing) {
      event.preventDefault();
      handleEnter();
    }
  };
  return { input, refreshOptions, element: createBox("div.combobox", input, listbox) };
}

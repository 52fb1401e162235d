// The popover menu of a row's actions.

import { clamp, createBox, createElement, createIcon, setChildren } from "../core/dom.js";
import { createKeyLabel, dispatchShortcut } from "../core/shortcuts.js";

const MARGIN_PIXELS = 8;
const menu = createElement("div.menu", { popover: "auto", role: "menu", tabIndex: -1 });
document.body.append(menu);

/** Open the menu next to `anchor`, with an item for each of `actions`. */
export function openMenu(anchor, actions) {
  const shortcuts = actions.map((action) => ({
    keys: [action.key],
    run() {
      menu.hidePopover();
      action.run();
    },
  }));
  const items = actions.map(({ icon, label, key }, index) =>
    createElement(
      "button",
      { role: "menuitem", ariaLabel: label, onclick: shortcuts[index].run },
      createIcon(icon),
      createBox("span", label),
      createKeyLabel(key),
    ),
  );
  const moveFocus = (key) => {
    const index = items.findIndex((item) => item.matches(":focus"));
    items.at((key === "ArrowUp" ? Math.max(index, 0) - 1 : index + 1) % items.length).focus();
  };
  menu.onkeydown = (event) =>
    dispatchShortcut(event, [...shortcuts, { keys: ["ArrowUp", "ArrowDown"], run: moveFocus }]);
  setChildren(menu, items).showPopover();
  const { right, bottom } = anchor.getBoundingClientRect();
  const maxTop = innerHeight - menu.offsetHeight - MARGIN_PIXELS;
  menu.style.left = `${Math.max(MARGIN_PIXELS, right - menu.offsetWidth)}px`;
  menu.style.top = `${clamp(bottom, MARGIN_PIXELS, maxTop)}px`;
  menu.focus();
}

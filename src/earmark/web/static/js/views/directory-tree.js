// The library's directories as a tree, whose levels load as they are expanded.

import { createErrorMessage } from "../components/messages.js";
import { api, createLatestTaskRunner } from "../core/api.js";
import { createBox, createIconButton, setChildren } from "../core/dom.js";
import { createFacetButton, replaceKeepingFocus } from "./facets.js";

// Beyond this many siblings, the remainder are rendered on request.
const MAX_SIBLINGS = 200;

const isAncestor = (directory, path) =>
  path?.startsWith(directory) && /[\\/]/.test(path.slice(directory.length - 1).slice(0, 2));

export function createDirectoryTree() {
  const element = createBox("div.tree");
  const runLatest = createLatestTaskRunner((error) =>
    setChildren(element, createErrorMessage(error)),
  );
  const expansionOverrides = new Map();
  const unabridgedParents = new Set();
  let selectedPath;

  async function createNode(directory, isOnlyRoot) {
    const { path, name, files, has_children: hasChildren } = directory;
    const isExpandedByDefault =
      isOnlyRoot || path === selectedPath || isAncestor(path, selectedPath);
    const isExpanded =
      hasChildren && (expansionOverrides.get(path) ?? Boolean(isExpandedByDefault));
    const toggle = () => {
      expansionOverrides.set(path, !isExpanded);
      refresh();
    };
    const expander = hasChildren
      ? createIconButton("chevron", `Subdirectories of ${name}`, toggle, {
          ariaExpanded: `${isExpanded}`,
          value: `expand ${path}`,
        })
      : createBox("span.leaf");
    const button = createFacetButton("within", path, name, files, path === selectedPath);
    const children = isExpanded && (await createLevel(path));
    return createBox("li", createBox("div.node", expander, button), children);
  }

  async function createLevel(parent) {
    const directories = await api.listDirectories(parent);
    const isOnlyRoot = !parent && directories.length === 1;
    const visible = directories.filter(
      ({ path }, index) =>
        index < MAX_SIBLINGS ||
        unabridgedParents.has(parent) ||
        path === selectedPath ||
        isAncestor(path, selectedPath),
    );
    const showAll = () => {
      unabridgedParents.add(parent);
      refresh();
    };
    return createBox(
      "ul",
      await Promise.all(visible.map((directory) => createNode(directory, isOnlyRoot))),
      visible.length < directories.length &&
        createBox("li", createIconButton("ellipsis", "Show all directories", showAll)),
    );
  }

  function refresh() {
    return runLatest(async (guard) => replaceKeepingFocus(element, await guard(createLevel(null))));
  }

  return {
    element,
    refresh,
    setSelectedPath(path) {
      if (path === selectedPath) return;
      selectedPath = path;
      refresh();
    },
  };
}

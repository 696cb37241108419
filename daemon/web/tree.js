// Call trees. Stacks can be many thousands of frames deep, so nothing here recurses.

export class CallNode {
  depth = 0;
  /** @type {CallNode[]} */
  children = [];
  value = 0;
  self = 0;
  samples = 0;
  /** The other side of a diff. */
  base = 0;
  /** Where it starts in the flame graph, in the unit of its width. */
  left = 0;

  /**
   * @param {string} name
   * @param {string} kind
   * @param {string | undefined} file
   * @param {CallNode | null} parent
   */
  constructor(name, kind, file, parent) {
    this.name = name;
    this.kind = kind;
    this.file = file;
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
    parent?.children.push(this);
  }

  get width() {
    return this.value + this.base;
  }

  get isFunction() {
    return this.kind !== "root" && this.kind !== "group";
  }

  /** @param {CallNode} other */
  add(other) {
    this.value += other.value;
    this.samples += other.samples;
    this.base += other.base;
  }
}

/**
 * Depth first. It goes below a node unless visit returns false.
 * @param {CallNode} root
 * @param {(node: CallNode) => boolean | void} visit
 */
export function walk(root, visit) {
  const pending = [root];
  for (let node; (node = pending.pop());)
    if (visit(node) !== false) for (const child of node.children) pending.push(child);
}

/**
 * Puts the widest children first.
 * @param {CallNode} root
 */
function layOut(root) {
  walk(root, (node) => {
    let left = node.left;
    for (const child of node.children.sort((a, b) => b.width - a.width)) {
      child.left = left;
      left += child.width;
    }
  });
  return root;
}

/**
 * @param {import("./types.js").Row[]} rows
 * @param {number} scale of the values
 * @param {number} baseScale of the base's values, so that the sides of a diff can be compared
 */
export function treeFromRows(rows, scale = 1, baseScale = 1) {
  /** @type {CallNode[]} */
  const path = [];
  for (const row of rows) {
    const node = new CallNode(row.label, row.kind, row.file, path[row.level - 1] ?? null);
    node.value = row.value * scale;
    node.self = row.self * scale;
    node.samples = row.samples;
    node.base = (row.base_value ?? 0) * baseScale;
    path[row.level] = node;
  }
  return layOut(path[0]);
}

/**
 * The matching nodes that are not below another, so that recursion counts once.
 * @param {CallNode} root
 * @param {(node: CallNode) => boolean} matches
 */
export function outermost(root, matches) {
  /** @type {CallNode[]} */
  const found = [];
  walk(root, (node) => {
    if (!matches(node)) return true;
    found.push(node);
    return false;
  });
  return found;
}

/** Finds or makes a node's child for a frame. */
function childFinder() {
  /** @type {Map<CallNode, Map<string, CallNode>>} */
  const indexes = new Map();

  return (/** @type {CallNode} */ parent, /** @type {CallNode} */ frame) => {
    const index = indexes.get(parent) ?? new Map();
    const key = `${frame.kind} ${frame.name}`;
    if (!index.has(key)) index.set(key, new CallNode(frame.name, frame.kind, frame.file, parent));
    indexes.set(parent, index);
    return /** @type {CallNode} */ (index.get(key));
  };
}

/**
 * Everything that calls a function, and everything that it calls, as two trees with it at their roots.
 * @param {CallNode} root
 * @param {string} name
 */
export function callersAndCallees(root, name) {
  const calls = outermost(root, (node) => node.isFunction && node.name === name);
  const [callers, callees] = [0, 1].map(
    () => new CallNode(name, calls[0]?.kind ?? "root", calls[0]?.file, null),
  );
  const childFor = childFinder();

  for (const call of calls) {
    let merged = callers;
    merged.add(call);
    for (let caller = call.parent; caller?.parent; caller = caller.parent) {
      merged = childFor(merged, caller);
      merged.add(call);
    }

    const path = [callees];
    walk(call, (node) => {
      const depth = node.depth - call.depth;
      if (depth > 0) path[depth] = childFor(path[depth - 1], node);
      path[depth].add(node);
      path[depth].self += node.self;
    });
  }
  callers.self = callees.self;
  return { callers: layOut(callers), callees: layOut(callees) };
}

/**
 * Each function's own and total value.
 * @param {CallNode} root
 */
export function sumFunctions(root) {
  /** @type {Map<string, import("./types.js").Frame & {self: number, total: number, outer?: CallNode}>} */
  const sums = new Map();
  /** @type {CallNode[]} */
  const path = [];

  walk(root, (node) => {
    path[node.depth] = node;
    if (!node.isFunction) return;

    const sum = sums.get(node.name) ?? {
      name: node.name,
      kind: node.kind,
      file: node.file,
      self: 0,
      total: 0,
    };
    const isRecursive = sum.outer && sum.outer.depth < node.depth && path[sum.outer.depth] === sum.outer;
    sum.self += node.self;
    if (!isRecursive) Object.assign(sum, { total: sum.total + node.value, outer: node });
    sums.set(node.name, sum);
  });
  return [...sums.values()];
}

/**
 * The names from below the root down to a node.
 * @param {CallNode} node
 */
export function pathOf(node) {
  const names = [];
  for (let step = node; step.parent; step = step.parent) names.push(step.name);
  return names.reverse();
}

/**
 * The node at the end of as much of a path as the tree has.
 * @param {CallNode} root
 * @param {string[]} names
 */
export function follow(root, names) {
  let node = root;
  for (const name of names) {
    const child = node.children.find((each) => each.name === name);
    if (!child) break;
    node = child;
  }
  return node;
}

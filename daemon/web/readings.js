// The two things that the explorer can show, a profile and a diff, behind one interface.
import { element, swatch } from "./dom.js";
import { formatChange, formatCount, formatPercent, formatValue, printable } from "./format.js";
import { changeColor, frameColor } from "./theme.js";
import { sumFunctions, treeFromRows } from "./tree.js";

/**
 * @typedef {object} Reading
 * @property {import("./tree.js").CallNode} root
 * @property {import("./types.js").Frame[]} functions most important first
 * @property {import("./table.js").Column<any>[]} columns for those
 * @property {string} sort the title of the column that they come sorted by, if any
 * @property {(node: import("./tree.js").CallNode) => string} color
 * @property {(node: import("./tree.js").CallNode) => string[][]} describe
 * @property {() => [string, string][]} legend colours and their meanings
 */

const PADDING_SAMPLES = 40;

/** @type {Record<string, string>} */
const KIND_NAMES = {
  native: "user",
  kernel: "kernel",
  managed: "interpreted or JIT",
  plumbing: "interpreter",
};

/** @type {import("./table.js").Column<import("./types.js").Frame>} */
const functionColumn = {
  title: "Function",
  key: (frame) => frame.name,
  cell: (frame) => [swatch(frameColor(frame.kind, frame.name)), element("code", {}, printable(frame.name))],
  hint: (frame) => printable(frame.file ? `${frame.name} in ${frame.file}` : frame.name),
};

/** @param {import("./tree.js").CallNode} node */
function whereRows(node) {
  return node.isFunction ? [["In", printable(node.file ?? ""), KIND_NAMES[node.kind]]] : [];
}

/**
 * @param {import("./types.js").Profile} profile
 * @param {import("./types.js").Group} [whole] the same samples as one group, whose busiest functions stay
 *   exact when the tree has been pruned
 * @returns {Reading}
 */
export function profileReading(profile, whole) {
  const root = treeFromRows(profile.rows);
  const scale = whole?.cores === undefined ? 1 : root.value / whole.samples;
  const exact = (whole?.functions ?? []).map((each) => ({
    ...each,
    self: each.self * scale,
    total: each.total * scale,
  }));
  const byName = new Map([...sumFunctions(root), ...exact].map((each) => [each.name, each]));
  const functions = [...byName.values()].sort((a, b) => b.self - a.self || b.total - a.total);
  const kinds = new Set(profile.rows.map((row) => row.kind));

  /** @param {number} value */
  const amount = (value) => [formatValue(value, profile.unit), formatPercent(value, root.value)];
  /** @param {number} value */
  const cores = (value) => formatValue(value / 1e9 / profile.covered_seconds, "cores");

  /**
   * @param {string} title
   * @param {"self" | "total"} field
   * @returns {import("./table.js").Column<{self: number, total: number}>}
   */
  const shareColumn = (title, field) => ({
    title,
    key: (item) => item[field],
    cell: (item) => [formatPercent(item[field], root.value)],
    hint: (item) => formatValue(item[field], profile.unit),
    bar: (item) => item[field] / (field === "self" ? functions[0].self : root.value),
  });

  return {
    root,
    functions,
    columns: [functionColumn, shareColumn("Self", "self"), shareColumn("Total", "total")],
    sort: "Self",
    color: (node) => frameColor(node.kind, node.name),
    describe: (node) => [
      ["Total", ...amount(node.value)],
      ["Self", ...amount(node.self)],
      ...(profile.cores === undefined ? [] : [["Cores", cores(node.value)]]),
      ["Samples", formatCount(node.samples)],
      ...whereRows(node),
    ],
    legend: () =>
      Object.entries(KIND_NAMES)
        .filter(([kind]) => kinds.has(kind))
        .map(([kind, name]) => [frameColor(kind, ""), name]),
  };
}

/**
 * Both sides are taken per second, so that ranges of different lengths compare. A frame is as wide as the two
 * together.
 * @param {import("./types.js").Diff} diff
 * @returns {Reading}
 */
export function diffReading(diff) {
  const unit = diff.unit === "nanoseconds" ? "cores" : "rate";
  const suffix = unit === "cores" ? " cores" : "";
  const perSecond = (/** @type {import("./types.js").Extent} */ side) =>
    side.covered_seconds > 0 ? (unit === "cores" ? 1e-9 : 1) / side.covered_seconds : 0;
  const root = treeFromRows(diff.rows, perSecond(diff), perSecond(diff.base));

  // A frame's colour is its change against its size. Adding a few samples to the size keeps noise pale.
  const padding = (PADDING_SAMPLES * root.width) / Math.max(1, diff.samples + diff.base.samples);
  const strength = (/** @type {import("./tree.js").CallNode} */ { value, base }) =>
    (value - base) / (Math.max(value, base) + padding || 1);

  /** @typedef {import("./types.js").Change} Change */
  const now = (/** @type {Change} */ change) => change.cores ?? change.rate ?? 0;
  const base = (/** @type {Change} */ change) => change.base_cores ?? change.base_rate ?? 0;

  /** @type {import("./table.js").Column<Change>[]} */
  const columns = [
    { title: "Base", key: base, cell: (change) => [formatValue(base(change), unit)] },
    { title: "Now", key: now, cell: (change) => [formatValue(now(change), unit)] },
    {
      title: "Change",
      key: (change) => now(change) - base(change),
      cell: (change) => {
        const size = now(change) - base(change);
        const className = change.noise ? "noise" : size > 0 ? "grew" : "shrank";
        return [element("span", { className }, (change.noise ? "~" : "") + formatChange(size, unit))];
      },
      hint: (change) => (change.noise ? "Within sampling noise" : `In its own${suffix || " events"}`),
    },
  ];

  return {
    root,
    functions: diff.functions,
    columns: [functionColumn, ...columns],
    sort: "",
    color: (node) => changeColor(strength(node)),
    describe: (node) => [
      ["Base", formatValue(node.base, unit) + suffix, formatPercent(node.base, root.base)],
      ["Now", formatValue(node.value, unit) + suffix, formatPercent(node.value, root.value)],
      ["Change", formatChange(node.value - node.base, unit) + suffix],
      ...whereRows(node),
    ],
    legend: () => [
      [changeColor(1), "grew"],
      [changeColor(-1), "shrank"],
    ],
  };
}

// Which samples the page is about: the state's filters and its path from container to process to thread.
import { printable } from "./format.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("./types.js").Labels} Labels */

/** With the unit, the host's own processes are not all one group. */
export const DEFAULT_GROUPING = "container,unit";

/** The state's names for what a step into a group sets. `path` is each step's title, `step` its terms. */
const STEP_NAMES = ["path", "step", "step_by"];

/** @param {State} state */
export function grouping(state) {
  const outer = state.getAll("step_by").at(-1);
  if (state.get("by")) return state.get("by");
  if (outer === undefined) return DEFAULT_GROUPING;
  return ["pid", "comm", "exe", "thread"].includes(outer) ? "thread" : "pid";
}

/**
 * @param {Labels} labels
 * @param {string} by
 */
export function groupName(labels, by) {
  if (by === DEFAULT_GROUPING || by === "container") {
    const name = labels.container ?? labels.unit ?? "(host)";
    return printable(labels.pod ? `${labels.pod}/${name}` : name);
  }
  if (by === "pid" && labels.pid) return printable(`${labels.comm ?? ""} ${labels.pid}`);
  return printable(
    by
      .split(",")
      .map((name) => labels[name] ?? `(no ${name})`)
      .join(" "),
  );
}

/**
 * The terms of a selector for exactly one group.
 * @param {Labels} labels
 * @param {string} by
 */
function groupTerms(labels, by) {
  /** @type {Record<string, string[]>} A container's name may be used again, and a pod's in another namespace. */
  const identifying = { container: ["container_id"], pod: ["pod", "k8s_namespace"] };
  const names = by.split(",").flatMap((name) => identifying[name] ?? name);
  return names.map((name) => `${name}=${JSON.stringify(labels[name] ?? "")}`).join(",");
}

/**
 * The same for a group in every reply.
 * @param {{labels?: Labels, started?: string}} group
 * @param {string} by
 */
export function groupKey(group, by) {
  return `${groupTerms(group.labels ?? {}, by)} ${group.started ?? ""}`;
}

/**
 * @param {State} state
 * @param {Labels} labels of the group to step into
 */
export function stepInto(state, labels) {
  const by = grouping(state);
  const step = [groupName(labels, by), groupTerms(labels, by), by];
  if (state.getAll("step").includes(step[1])) return;

  const longer = STEP_NAMES.map((name, i) => [name, [...state.getAll(name), step[i]]]);
  state.set({ ...Object.fromEntries(longer), by: "", zoom: "", callers: "" });
}

/**
 * @param {State} state
 * @param {number} depth how many steps to keep
 */
export function stepBack(state, depth) {
  const by = state.getAll("step_by")[depth];
  if (by === undefined) return;

  const shorter = STEP_NAMES.map((name) => [name, state.getAll(name).slice(0, depth)]);
  state.set({ ...Object.fromEntries(shorter), by: by === DEFAULT_GROUPING ? "" : by, zoom: "" });
}

/**
 * @param {State} state
 * @returns {import("./api.js").Parameters}
 */
export function selection(state) {
  const typed = state
    .get("match")
    .trim()
    .replace(/^\{(.*)\}$/s, "$1");
  const terms = [...state.getAll("step"), typed].filter(Boolean);
  return {
    event: state.get("event") || undefined,
    match: terms.length > 0 ? `{${terms.join(",")}}` : undefined,
    focus: state.get("focus") || undefined,
  };
}

/**
 * The container or cgroup that has been stepped into, whose limit still matters among its processes.
 * @param {State} state
 * @returns {import("./api.js").Parameters | null}
 */
export function enclosingGroup(state) {
  const by = state.get("step_by");
  return [DEFAULT_GROUPING, "container", "cgroup"].includes(by)
    ? { by, match: `{${state.get("step")}}` }
    : null;
}

/** @typedef {[number, number]} Span from and until, in Unix seconds */

/**
 * @param {State} state
 * @param {string} name
 * @returns {Span | null}
 */
export function spanOf(state, name) {
  const parts = /^(\d{1,10})-(\d{1,10})$/.exec(state.get(name));
  return parts && [Number(parts[1]), Number(parts[2])];
}

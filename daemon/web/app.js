// The page: asks perfd what the state calls for, and hands the answers to the parts that draw them.
import { download, get, getStatus } from "./api.js";
import { roundStep } from "./chart.js";
import { Controls, DEFAULT_SECONDS } from "./controls.js";
import { button, byId } from "./dom.js";
import { Explorer } from "./explorer.js";
import { formatExtent, unixSeconds } from "./format.js";
import { renderGroups } from "./groups.js";
import { caveats, emptyMessage, failureMessage, tokenForm } from "./messages.js";
import { diffReading, profileReading } from "./readings.js";
import { enclosingGroup, grouping, selection, spanOf } from "./scope.js";
import { State } from "./state.js";
import { PALETTE, Timeline } from "./timeline.js";

/** @typedef {import("./api.js").Parameters} Parameters */
/** @typedef {import("./types.js").Status} Status */

const NODES_MAX = 50000;
const FUNCTIONS_MAX = 2000;
const POINTS_MAX = 200;
const LIVE_MILLISECONDS = 3000;

/** A change to any other part of the state needs no new answers. */
const QUERY_NAMES = ["event", "last", "range", "span", "base", "by", "step", "match", "focus", "live"];

const DOWNLOADS = [
  ["Flame graph (HTML)", "html", "html"],
  ["pprof", "pprof", "pb.gz"],
  ["Folded stacks", "folded", "folded"],
  ["JSON", "json", "json"],
];

const state = new State();
const timeline = new Timeline(/** @type {HTMLCanvasElement} */ (byId("timeline")), state);
const controls = new Controls(state, timeline);
const explorer = new Explorer(state);

let loading = new AbortController();
let liveTimer = 0;
let asked = "";
let drawGroups = () => {};
/** @type {Parameters} The selection and the range that the stacks are of. */
let shown = {};

/**
 * Steps start at round times, so they keep their shape across refreshes. A young perfd's data fills the width.
 * @param {Status} status
 */
function timelineRange(status) {
  const fixed = spanOf(state, "range");
  if (fixed) return { from: fixed[0], until: fixed[1], step: roundStep((fixed[1] - fixed[0]) / POINTS_MAX) };

  const held = status.now - unixSeconds(status.oldest ?? status.started);
  const seconds = Math.min(Number(state.get("last")) || DEFAULT_SECONDS, Math.max(60, held));
  const step = roundStep(seconds / POINTS_MAX);
  return { from: Math.floor((status.now - seconds) / step) * step, step };
}

/**
 * @param {Status} status
 * @param {AbortSignal} signal
 */
async function loadTimeline(status, signal) {
  const by = grouping(state);
  const enclosing = enclosingGroup(state);
  /** @type {import("./types.js").Series} */
  const series = await get(
    "series",
    { ...selection(state), ...timelineRange(status), by, limit: PALETTE.length },
    signal,
  );
  const sameSteps = { from: series.from, until: series.until, step: series.step_seconds };
  /** @type {import("./types.js").Series | null} */
  const outer = enclosing && (await get("series", { ...enclosing, ...sameSteps }, signal));

  timeline.show(series, by, outer?.times[0] === series.times[0] ? outer?.groups[0] : undefined);
  byId("timeline-title").textContent =
    series.unit === "cores" ? "CPU cores" : `${series.event} per ${series.step_seconds} s`;
  byId("restraints").hidden = !timeline.chart?.limited.length;
  return series;
}

/**
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 */
async function loadGroups(parameters, signal) {
  const by = grouping(state);
  /** @type {import("./types.js").Samples} */
  const samples = await get("samples", { ...parameters, by, top: 0, limit: 200 }, signal);

  drawGroups = () => renderGroups(byId("groups"), samples, by, state, timeline);
  drawGroups();
  return samples;
}

/**
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 */
async function loadProfile(parameters, signal) {
  const [profile, functions] = await Promise.all([
    get("profile", { ...parameters, by: "comm", max_nodes: NODES_MAX }, signal),
    get("samples", { ...parameters, by: "", top: FUNCTIONS_MAX }, signal),
  ]);
  explorer.show(profileReading(profile, functions.groups[0]));
  return profile;
}

/**
 * @param {Parameters} parameters
 * @param {import("./scope.js").Span} base
 * @param {AbortSignal} signal
 */
async function loadDiff(parameters, [base_from, base_until], signal) {
  const diff = await get(
    "diff",
    { ...parameters, base_from, base_until, max_nodes: NODES_MAX, limit: 500 },
    signal,
  );

  explorer.show(diffReading(diff));
  return diff;
}

/**
 * Says what the page rests on. Old stacks are kept more coarsely than totals, so they may span more time.
 * @param {import("./types.js").Extent & {base?: import("./types.js").Extent}} extent
 * @param {Status} status
 */
function showExtent(extent, status) {
  const { base } = extent;
  byId("extent").textContent = (base ? `Base: ${formatExtent(base)}\nNow: ` : "") + formatExtent(extent);
  byId("caveats").textContent = caveats(extent, status);
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>} whether perfd is too young to have anything to show
 */
async function loadAll(signal) {
  /** @type {[Status, {events: {name: string}[]}, {labels: string[]}]} */
  const [status, { events }, { labels }] = await Promise.all([
    getStatus(signal),
    get("events", {}, signal),
    get("labels", {}, signal),
  ]);
  byId("host").textContent = status.host;
  document.title = `${[...state.getAll("path").slice(-1), status.host].join(" · ")} · perfd`;
  controls.offer(
    events.map(({ name }) => name),
    labels,
  );
  byId("downloads").hidden = byId("compare").hidden = byId("focus").hidden = status.restricted;

  const series = await loadTimeline(status, signal);
  const [from, until] = spanOf(state, "span") ?? [series.from, series.until];
  const base = spanOf(state, "base");
  shown = { ...selection(state), from, until };

  const samples = await loadGroups(shown, signal);
  let extent = samples;

  if (status.restricted) {
    // A refresh must not take away a token that is being typed.
    if (!explorer.message.contains(document.activeElement))
      explorer.showMessage(tokenForm("Functions need more access", status.hint ?? "", load));
  } else if (base) extent = await loadDiff(shown, base, signal);
  else if (samples.samples > 0) extent = await loadProfile(shown, signal);
  else explorer.showMessage(emptyMessage(samples, status, state));

  showExtent(extent, status);
  return series.samples === 0 && status.uptime_seconds < 60;
}

async function load() {
  loading.abort();
  loading = new AbortController();
  clearTimeout(liveTimer);

  const { signal } = loading;
  const started = performance.now();
  let isWaiting = false;

  document.body.ariaBusy = "true";
  try {
    isWaiting = await loadAll(signal);
    byId("overview").classList.remove("stale");
  } catch (error) {
    if (signal.aborted) return;
    explorer.showMessage(failureMessage(error, load));
    byId("overview").classList.add("stale");
  }
  document.body.ariaBusy = "false";
  if (state.get("live") || isWaiting) loadLater(performance.now() - started);
}

/**
 * Slow answers are asked for less often, since perfd pays for them on a production host.
 * @param {number} cost the milliseconds that the last ones took
 */
function loadLater(cost) {
  const pause = Math.min(60000, Math.max(LIVE_MILLISECONDS, 10 * cost));
  liveTimer = setTimeout(() => document.hidden || load(), pause);
}

function onStateChange() {
  const asking = JSON.stringify(QUERY_NAMES.map((name) => state.getAll(name)));
  if (asking === asked) drawGroups();
  else load();
  asked = asking;
}

/**
 * @param {string} format
 * @param {string} suffix
 */
function save(format, suffix) {
  byId("downloads").removeAttribute("open");
  download("profile", { ...shown, format }, `perfd-${state.get("event") || "cpu"}.${suffix}`).catch(
    (error) => {
      byId("caveats").textContent = `The download failed: ${error.message}`;
    },
  );
}

byId("stacks").replaceWith(explorer.element);
byId("formats").append(
  ...DOWNLOADS.map(([title, format, suffix]) => button(title, () => save(format, suffix))),
);
byId("refresh").onclick = load;
document.addEventListener("visibilitychange", () => !document.hidden && state.get("live") && load());
state.addEventListener("change", onStateChange);
onStateChange();

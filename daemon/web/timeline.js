// The timeline's data, and choosing a time on it by mouse, touch or keyboard.
import { Chart } from "./chart.js";
import { element, hideTooltip, showTooltip, swatch } from "./dom.js";
import { formatDuration, formatSpan, formatValue, printable } from "./format.js";
import { groupKey, groupName, spanOf } from "./scope.js";
import { onThemeChange } from "./theme.js";

/** @typedef {import("./scope.js").Span} Span */

// No red, which stands for throttling.
export const PALETTE = [
  "#4c8fdb",
  "#f0a03c",
  "#4db58a",
  "#a47fdc",
  "#e3c84b",
  "#49b8cc",
  "#e48bb8",
  "#93b54b",
  "#b58868",
  "#7480d6",
];
const OTHER_COLOR = "#9aa3af70";
const DRAG_PIXELS_MIN = 4;

export class Timeline {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {import("./state.js").State} state uses span and base
   */
  constructor(canvas, state) {
    this.canvas = canvas;
    this.state = state;
    /** @type {Chart | null} */
    this.chart = null;
    /** @type {Map<string, string>} */
    this.colors = new Map();
    /** @type {string | null} */
    this.highlighted = null;
    /** @type {number | null} */
    this.pointed = null;
    /** @type {{name: string, x: number, span: Span | null} | null} */
    this.drag = null;
    /** Which range a drag sets while two are compared. */
    this.editing = "span";

    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = { name: event.shiftKey ? "base" : this.target(), x: event.offsetX, span: null };
    };
    canvas.onpointermove = (event) => this.onMove(event);
    canvas.onpointerup = () => this.onRelease();
    canvas.onpointerleave = canvas.onpointercancel = () => {
      this.pointed = this.drag = null;
      hideTooltip();
      this.draw();
    };
    canvas.onkeydown = (event) => this.onKey(event);
    new ResizeObserver(() => this.draw()).observe(canvas);
    state.addEventListener("change", () => this.draw());
    onThemeChange(() => this.draw());
  }

  target() {
    return this.state.get("base") ? this.editing : "span";
  }

  /** @param {string} key */
  colorOf(key) {
    return this.colors.get(key) ?? OTHER_COLOR;
  }

  /** @param {string | null} key */
  highlight(key) {
    this.highlighted = key !== null && this.colors.has(key) ? key : null;
    this.draw();
  }

  /**
   * A group keeps its colour for as long as it stays in view.
   * @param {string[]} keys
   */
  assignColors(keys) {
    this.colors = new Map([...this.colors].filter(([key]) => keys.includes(key)));
    const free = PALETTE.filter((color) => ![...this.colors.values()].includes(color));
    for (const key of keys) if (!this.colors.has(key)) this.colors.set(key, free.shift() ?? OTHER_COLOR);
  }

  /**
   * @param {import("./types.js").Series} series
   * @param {string} by
   * @param {import("./types.js").Line} [enclosing] the container that all the groups are in
   */
  show(series, by, enclosing) {
    this.assignColors(series.groups.map((line) => groupKey(line, by)));

    const ground = series.times.map(() => 0);
    let floor = ground;
    const bands = [...series.groups, ...(series.other ? [series.other] : [])].map((line) => {
      const key = line.labels ? groupKey(line, by) : "";
      const name = line.labels ? groupName(line.labels, by) : "others";
      const band = { key, name, color: this.colorOf(key), line, floor };
      floor = floor.map((sum, i) => sum + (line.values[i] ?? 0));
      return band;
    });

    const name = printable(this.state.get("path"));
    const candidates = enclosing ? [{ key: "", name, color: "", line: enclosing, floor: ground }] : bands;
    const limited = candidates.filter(
      ({ line }) => line.limit_cores?.some(Boolean) || line.throttled_seconds?.some(Boolean),
    );
    this.chart = new Chart(this.canvas, series, bands, limited);
    this.highlighted = this.pointed = null;
    this.draw();
  }

  draw() {
    const isComparing = !!this.state.get("base") || this.drag?.name === "base";
    const marks = [
      { name: "base", color: "shrank", label: "Base" },
      { name: "span", color: isComparing ? "grew" : "accent", label: isComparing ? "Now" : "" },
    ].flatMap((mark) => {
      const span = (this.drag?.name === mark.name && this.drag.span) || spanOf(this.state, mark.name);
      return span ? [{ ...mark, span }] : [];
    });
    this.chart?.draw(this.highlighted, marks, this.pointed);
  }

  /** @param {PointerEvent} event */
  onMove(event) {
    const { chart, drag } = this;
    if (!chart || chart.series.times.length === 0) return;

    const { times, step_seconds: step } = chart.series;
    const stepAt = (/** @type {number} */ x) =>
      Math.min(times.length - 1, Math.floor((chart.timeAt(x) - chart.from) / step));

    this.pointed = stepAt(event.offsetX);
    if (drag && (drag.span || Math.abs(event.offsetX - drag.x) >= DRAG_PIXELS_MIN)) {
      const [first, last] = [stepAt(drag.x), this.pointed].sort((a, b) => a - b);
      drag.span = [Math.floor(times[first]), Math.ceil(times[last] + step)];
      showTooltip(event, formatSpan(...drag.span), [[formatDuration(drag.span[1] - drag.span[0])]]);
    } else {
      showTooltip(
        event,
        formatSpan(times[this.pointed], times[this.pointed] + step),
        describeStep(chart, this.pointed),
      );
    }
    this.draw();
  }

  onRelease() {
    const { drag } = this;
    this.drag = null;
    if (drag?.span) this.state.set({ [drag.name]: drag.span.join("-") });
    else if (drag && !this.state.get("base")) this.state.set({ span: "" });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const name = this.target();
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") this.state.set({ span: "", base: "" });
    if (!direction || !this.chart || event.altKey) return;
    event.preventDefault();

    const { from, until, series } = this.chart;
    const stride = Math.ceil(Math.ceil(series.times.length / 20) * series.step_seconds);
    let [start, end] = spanOf(this.state, name) ?? [until, until + stride];
    if (event.shiftKey && start < until) {
      end = Math.min(until, Math.max(start + stride, end + direction * stride));
    } else {
      const shift = Math.min(until - end, Math.max(from - start, direction * stride));
      [start, end] = [start + shift, end + shift];
    }
    this.state.set({ [name]: `${Math.floor(start)}-${Math.ceil(end)}` }, { replace: true });
  }
}

/**
 * @param {Chart} chart
 * @param {number} i
 */
function describeStep({ series, bands, limited }, i) {
  if (series.covered[i] === 0) return [["perfd was not sampling"]];

  const rows = bands
    .filter(({ line }) => line.values[i])
    .reverse()
    .map(({ color, name, line }) => [
      element("span", {}, swatch(color), name),
      formatValue(line.values[i] ?? 0, series.unit),
    ]);

  for (const { name, line } of limited) {
    const [limit, throttled] = [line.limit_cores?.[i], line.throttled_seconds?.[i]];
    if (limit) rows.push([`${name}: limit`, formatValue(limit, "cores")]);
    if (throttled) rows.push([`${name}: throttled`, formatDuration(throttled)]);
  }
  return rows;
}

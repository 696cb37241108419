// Draws the timeline: stacked bands, with limits, throttling, gaps and the chosen ranges.
import { startDrawing } from "./dom.js";
import { formatValue, localTime } from "./format.js";
import { themeColor } from "./theme.js";

const MARGIN = { left: 52, right: 10, top: 10, bottom: 30 };
const THROTTLE_HEIGHT = 6;
const TIME_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];

/**
 * @typedef {object} Band
 * @property {string} key
 * @property {string} name
 * @property {string} color
 * @property {import("./types.js").Line} line
 * @property {number[]} floor the sum of the bands below it
 */

/**
 * The shortest round length of time that is at least this long.
 * @param {number} seconds
 */
export function roundStep(seconds) {
  return TIME_STEPS.find((step) => step >= seconds) ?? Math.ceil(seconds / 86400) * 86400;
}

export class Chart {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {import("./types.js").Series} series
   * @param {Band[]} bands from the bottom up
   * @param {Band[]} limited those whose limits and throttling are shown
   */
  constructor(canvas, series, bands, limited) {
    this.canvas = canvas;
    this.series = series;
    this.bands = bands;
    this.limited = limited;
    this.from = series.times[0] ?? 0;
    this.until = this.from + Math.max(1, series.times.length) * series.step_seconds;

    const top = bands.at(-1);
    const peak = Math.max(0, ...(top?.line.values.map((value, i) => (value ?? 0) + top.floor[i]) ?? []));
    // A limit far above the use would flatten everything else.
    const limits = limited.flatMap(({ line }) => line.limit_cores ?? []).map((limit) => limit ?? 0);
    const highest =
      Math.max(peak, ...limits.filter((limit) => limit < 4 * peak).map((limit) => limit * 1.05)) || 1;
    const magnitude = 10 ** Math.floor(Math.log10(highest / 5));
    this.gridStep = ([1, 2, 5].find((factor) => factor * magnitude >= highest / 5) ?? 10) * magnitude;
    this.ceiling = Math.ceil(highest / this.gridStep) * this.gridStep;
  }

  get plot() {
    return {
      width: this.canvas.clientWidth - MARGIN.left - MARGIN.right,
      height: this.canvas.clientHeight - MARGIN.top - MARGIN.bottom,
    };
  }

  /**
   * The time under a point of the canvas, held within the range.
   * @param {number} x
   */
  timeAt(x) {
    return (
      this.from + Math.min(1, Math.max(0, (x - MARGIN.left) / this.plot.width)) * (this.until - this.from)
    );
  }

  /**
   * @param {string | null} highlighted a band's key
   * @param {{span: import("./scope.js").Span, color: string, label: string}[]} marks
   * @param {number | null} pointed the index of a step
   */
  draw(highlighted, marks, pointed) {
    const { width, height } = this.plot;
    if (width <= 0) return;

    const context = startDrawing(this.canvas);
    const { times, step_seconds: step, covered } = this.series;
    /** @type {Pen} */
    const pen = {
      context,
      x: (time) => Math.round(MARGIN.left + ((time - this.from) / (this.until - this.from)) * width),
      y: (value) => MARGIN.top + height * (1 - value / this.ceiling),
      column: (i, top, size) =>
        context.fillRect(pen.x(times[i]), top, pen.x(times[i] + step) - pen.x(times[i]), size),
    };

    context.font = `11px ${themeColor("sans")}`;
    this.drawAxes(pen);

    context.fillStyle = themeColor("gap");
    covered.forEach((seconds, i) => seconds === 0 && pen.column(i, MARGIN.top, height));
    for (const mark of marks) this.drawMark(pen, mark, true);

    for (const { key, color, line, floor } of this.bands) {
      context.globalAlpha = highlighted === null || highlighted === key ? 1 : 0.2;
      context.fillStyle = color;
      line.values.forEach(
        (value, i) => value && pen.column(i, pen.y(floor[i] + value), pen.y(0) - pen.y(value)),
      );
    }
    context.globalAlpha = 1;

    for (const band of this.limited)
      this.drawRestraint(pen, band, this.limited.length === 1 || band.key === highlighted);
    for (const mark of marks) this.drawMark(pen, mark, false);

    context.globalAlpha = 0.15;
    context.fillStyle = themeColor("text");
    if (pointed !== null) pen.column(pointed, MARGIN.top, height);
    context.globalAlpha = 1;
  }

  /**
   * @typedef {object} Pen
   * @property {CanvasRenderingContext2D} context
   * @property {(time: number) => number} x
   * @property {(value: number) => number} y
   * @property {(i: number, top: number, size: number) => void} column fills part of a step's column
   */

  /** @param {Pen} pen */
  drawAxes({ context, x, y }) {
    const [grid, muted] = ["border", "muted"].map(themeColor);
    const { unit } = this.series;

    context.textAlign = "right";
    for (let i = 0; i <= Math.round(this.ceiling / this.gridStep); i++) {
      const value = Number((i * this.gridStep).toPrecision(6));
      context.fillStyle = grid;
      context.fillRect(MARGIN.left, Math.round(y(value)), this.plot.width, 1);
      context.fillStyle = muted;
      context.fillText(
        unit === "cores" ? String(value) : formatValue(value, unit),
        MARGIN.left - 6,
        y(value),
      );
    }

    const step = roundStep(((this.until - this.from) * 90) / this.plot.width);
    const zone = new Date(this.from * 1000).getTimezoneOffset() * 60;
    context.textAlign = "center";
    for (let time = Math.ceil((this.from - zone) / step) * step + zone; time < this.until; time += step) {
      const [day, clock] = localTime(time).split("T");
      const label = clock === "00:00:00" || step >= 86400 ? day.slice(5) : clock.slice(0, step < 60 ? 8 : 5);
      if (x(time) + 25 < this.canvas.clientWidth)
        context.fillText(label, x(time), y(0) + THROTTLE_HEIGHT + 14);
    }
  }

  /**
   * Throttling is a strip under the axis. A limit is a line that high above its band's floor.
   * @param {Pen} pen
   * @param {Band} band
   * @param {boolean} isInFocus
   */
  drawRestraint({ context, x, y, column }, { line, floor }, isInFocus) {
    const { times, step_seconds: step } = this.series;

    context.fillStyle = themeColor("grew");
    line.throttled_seconds?.forEach((seconds, i) => {
      context.globalAlpha = Math.min(1, 0.3 + (seconds ?? 0) / step);
      if (seconds) column(i, y(0) + 3, THROTTLE_HEIGHT);
    });
    context.globalAlpha = 1;
    if (this.series.unit !== "cores" || !(isInFocus || line.throttled_seconds?.some(Boolean))) return;

    let isDrawing = false;
    context.beginPath();
    line.limit_cores?.forEach((limit, i) => {
      const level = floor[i] + (limit ?? Infinity);
      if (level <= this.ceiling) {
        context[isDrawing ? "lineTo" : "moveTo"](x(times[i]), y(level));
        context.lineTo(x(times[i] + step), y(level));
      }
      isDrawing = level <= this.ceiling;
    });
    context.strokeStyle = themeColor("text");
    context.setLineDash([4, 3]);
    context.stroke();
    context.setLineDash([]);
  }

  /**
   * @param {Pen} pen
   * @param {{span: import("./scope.js").Span, color: string, label: string}} mark
   * @param {boolean} isBehind the tint goes behind the bands, and the outline before them
   */
  drawMark({ context, x }, { span, color, label }, isBehind) {
    const [left, right] = span.map((time) => x(Math.min(this.until, Math.max(this.from, time))));
    if (left === right) return;

    context.fillStyle = context.strokeStyle = themeColor(color);
    if (isBehind) {
      context.globalAlpha = 0.16;
      context.fillRect(left, MARGIN.top, right - left, this.plot.height);
      context.globalAlpha = 1;
      return;
    }
    context.strokeRect(left + 0.5, MARGIN.top + 0.5, right - left - 1, this.plot.height);
    context.textAlign = "left";
    context.fillText(label, left + 5, MARGIN.top + 9);
  }
}

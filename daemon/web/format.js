// Numbers, times and names as people read them.

/**
 * Spells out control and direction characters, with which one name could pass for another.
 * @param {string} name
 */
export function printable(name) {
  return name.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
}

const countFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} count */
export function formatCount(count) {
  return countFormat.format(count);
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  /** @type {[number, string][]} */
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
  ];
  const [size, name] = units.find(([length]) => seconds >= length) ?? [1, "s"];
  return `${Number((seconds / size).toPrecision(3))} ${name}`;
}

/**
 * @param {number} value
 * @param {string} unit "cores", "nanoseconds", "count" or "rate"
 */
export function formatValue(value, unit) {
  if (unit === "nanoseconds") return formatDuration(value / 1e9);
  if (unit === "cores") return value.toFixed(value < 10 ? 3 : 1);
  return compactFormat.format(value) + (unit === "rate" ? "/s" : "");
}

/**
 * @param {number} change
 * @param {string} unit
 */
export function formatChange(change, unit) {
  return (change < 0 ? "−" : "+") + formatValue(Math.abs(change), unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatPercent(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return `${percent.toFixed(percent > 0 && percent < 0.1 ? 2 : 1)}%`;
}

/** @param {string} rfc3339 */
export function unixSeconds(rfc3339) {
  return Date.parse(rfc3339) / 1000;
}

/**
 * "2027-01-02T16:00:00", in the local zone.
 * @param {number} seconds
 */
export function localTime(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 19);
}

/**
 * @param {number} from
 * @param {number} until
 */
export function formatSpan(from, until) {
  const [[firstDay, start], [lastDay, end]] = [from, until].map((time) => localTime(time).split("T"));
  return `${firstDay} ${start} – ${firstDay === lastDay ? end : `${lastDay} ${end}`}`;
}

/** @param {import("./types.js").Extent} extent */
export function formatExtent(extent) {
  const amount =
    extent.cores === undefined
      ? `${formatValue(extent.value ?? 0, extent.unit ?? "")} ${extent.event}`
      : `${extent.cores.toFixed(2)} cores`;
  const span = formatSpan(unixSeconds(extent.from), unixSeconds(extent.until));
  return `${span} · ${amount} · ${formatCount(extent.samples)} samples`;
}

// perfd's replies, as docs/openapi.yaml describes them. Only the type checker reads this file.

/** @typedef {Record<string, string>} Labels */
/** @typedef {(number | null)[]} Points */

/**
 * @typedef {object} Amount
 * @property {number} samples
 * @property {number} kernel_samples
 * @property {number} [cpu_seconds]
 * @property {number} [cores]
 * @property {number} [value]
 * @property {string} [unit]
 */

/**
 * @typedef {Amount & {
 *   event: string, from: string, until: string, covered_seconds: number, resolution_seconds: number,
 *   lost: number, notice?: string
 * }} Extent
 */

/** @typedef {{name: string, kind: string, file?: string}} Frame */

/**
 * @typedef {Amount & {
 *   labels: Labels, started?: string, limit_cores?: number, throttled_seconds?: number,
 *   functions?: (Frame & {self: number, total: number})[]
 * }} Group
 */

/** @typedef {Extent & {groups: Group[], other?: Amount & {groups: number}}} Samples */

/**
 * @typedef {{
 *   level: number, label: string, kind: string, file?: string, value: number, self: number, samples: number,
 *   base_value?: number, base_self?: number
 * }} Row
 */

/** @typedef {Extent & {unit: string, rows: Row[]}} Profile */

/**
 * @typedef {{
 *   cores?: number, base_cores?: number, rate?: number, base_rate?: number, noise: boolean
 * }} Change
 */

/** @typedef {Profile & {base: Extent, functions: (Frame & Change)[]}} Diff */

/**
 * @typedef {{
 *   labels?: Labels, started?: string, values: Points, limit_cores?: Points, throttled_seconds?: Points
 * }} Line
 */

/**
 * @typedef {Extent & {
 *   unit: string, step_seconds: number, times: number[], covered: number[], groups: Line[], other?: Line
 * }} Series
 */

/**
 * @typedef {{
 *   host: string, started: string, uptime_seconds: number,
 *   oldest: string | null, sampling: boolean, restricted: boolean, hint?: string, now: number
 * }} Status
 */

export {};

// The table of containers, processes or threads, which is also the timeline's legend.
import { element, swatch } from "./dom.js";
import { formatDuration, formatPercent, formatValue, printable } from "./format.js";
import { groupKey, groupName, stepInto } from "./scope.js";
import { renderTable } from "./table.js";

/** @typedef {import("./types.js").Group} Group */

/**
 * @param {import("./types.js").Samples} samples
 * @returns {import("./table.js").Column<Group>[]}
 */
function amountColumns(samples) {
  const unit = samples.unit ?? "cores";
  const amount = (/** @type {import("./types.js").Amount} */ group) => group.cores ?? group.value ?? 0;

  /** @type {import("./table.js").Column<Group>[]} */
  const columns = [
    {
      title: unit === "cores" ? "Cores" : "Value",
      key: amount,
      cell: (group) => [formatValue(amount(group), unit)],
    },
    {
      title: "Share",
      key: amount,
      cell: (group) => [formatPercent(amount(group), amount(samples))],
      bar: (group) => amount(group) / amount(samples),
    },
    {
      title: "Kernel",
      key: (group) => group.kernel_samples / group.samples,
      cell: (group) => [formatPercent(group.kernel_samples, group.samples)],
    },
  ];

  if (samples.groups.some((group) => group.limit_cores))
    columns.push({
      title: "Limit",
      key: (group) => group.limit_cores ?? 0,
      cell: (group) => [group.limit_cores?.toFixed(2) ?? ""],
    });
  if (samples.groups.some((group) => group.throttled_seconds))
    columns.push({
      title: "Throttled",
      key: (group) => group.throttled_seconds ?? 0,
      cell: ({ throttled_seconds: seconds }) =>
        seconds ? [element("span", { className: "grew" }, formatDuration(seconds))] : [],
    });
  return columns;
}

/**
 * @param {HTMLElement} container
 * @param {import("./types.js").Samples} samples
 * @param {string} by
 * @param {import("./state.js").State} state
 * @param {import("./timeline.js").Timeline} timeline
 */
export function renderGroups(container, samples, by, state, timeline) {
  /** @type {import("./table.js").Column<Group>} */
  const name = {
    title: "Name",
    key: (group) => groupName(group.labels, by),
    cell: (group) => [
      swatch(timeline.colorOf(groupKey(group, by))),
      groupName(group.labels, by),
      element("span", { className: "note detail" }, by === "pid" ? "" : printable(group.labels.image ?? "")),
    ],
    hint: (group) =>
      Object.entries(group.labels)
        .map((pair) => printable(pair.join(": ")))
        .join("\n"),
  };

  renderTable(container, {
    columns: [name, ...amountColumns(samples)],
    items: samples.groups,
    sort: state.get("group_sort") || "Share",
    onSort: (sort) => state.set({ group_sort: sort }, { replace: true }),
    onChoose: (group) => stepInto(state, group.labels),
    onPoint: (group) => timeline.highlight(group && groupKey(group, by)),
  });
  if (samples.other)
    container.append(element("p", { className: "note" }, `And ${samples.other.groups} smaller groups.`));
}

// A table that sorts by any column, and whose rows can be chosen by mouse or keyboard.
import { button, element } from "./dom.js";

const ROWS_MAX = 200;

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: Item) => number | string} key what it sorts by; numbers are set to the right
 * @property {(item: Item) => import("./dom.js").Child[]} cell
 * @property {(item: Item) => string} [hint]
 * @property {(item: Item) => number} [bar] from 0 to 1, drawn behind the cell
 */

/**
 * @template Item
 * @typedef {object} TableContent
 * @property {Column<Item>[]} columns
 * @property {Item[]} items
 * @property {string} sort a column's title, with "-" before it for the reverse; else the items' own order
 * @property {(sort: string) => void} onSort
 * @property {(item: Item) => void} onChoose
 * @property {(item: Item | null) => void} [onPoint]
 * @property {(item: Item) => boolean} [isChosen]
 */

/**
 * @param {number | string} a
 * @param {number | string} b
 */
function compareKeys(a, b) {
  return typeof a === "number" && typeof b === "number" ? b - a : String(a).localeCompare(String(b));
}

/**
 * @template Item
 * @param {Column<Item>} column
 * @param {TableContent<Item>} content
 */
function headerCell(column, { items, sort, onSort }) {
  const isNumber = items.length > 0 && typeof column.key(items[0]) === "number";
  const next = sort === column.title ? `-${column.title}` : column.title;
  const cell = element(
    "th",
    { className: isNumber ? "number" : "text" },
    button(column.title, () => onSort(next)),
  );

  if (sort.replace(/^-/, "") === column.title)
    cell.ariaSort = isNumber === sort.startsWith("-") ? "ascending" : "descending";
  return cell;
}

/**
 * @template Item
 * @param {Item} item
 * @param {TableContent<Item>} content
 */
function bodyRow(item, content) {
  const cells = content.columns.map((column) => {
    const className = typeof column.key(item) === "number" ? "number" : "text";
    const cell = element("td", { className, title: column.hint?.(item) ?? "" }, ...column.cell(item));
    if (column.bar) cell.style.setProperty("--bar", `${100 * column.bar(item)}%`);
    return cell;
  });

  const row = element("tr", { tabIndex: -1, className: content.isChosen?.(item) ? "chosen" : "" }, ...cells);
  row.onclick = () => content.onChoose(item);
  row.onmouseenter = () => content.onPoint?.(item);
  row.onfocus = () => row.matches(":focus-visible") && content.onPoint?.(item);
  row.onmouseleave = row.onblur = () => content.onPoint?.(null);
  row.onkeydown = (event) => {
    if (event.key === "Enter") content.onChoose(item);
    else if (event.key === "ArrowDown") /** @type {HTMLElement?} */ (row.nextElementSibling)?.focus();
    else if (event.key === "ArrowUp") /** @type {HTMLElement?} */ (row.previousElementSibling)?.focus();
    else return;
    event.preventDefault();
  };
  return row;
}

/**
 * Replaces the table in a container, and keeps the keyboard's place in it.
 * @template Item
 * @param {HTMLElement} container
 * @param {TableContent<Item>} content
 */
export function renderTable(container, content) {
  const sorted = content.columns.find((column) => column.title === content.sort.replace(/^-/, ""));
  const direction = content.sort.startsWith("-") ? -1 : 1;
  const items = [...content.items];
  if (sorted) items.sort((a, b) => direction * compareKeys(sorted.key(a), sorted.key(b)));

  const stops = () => [...container.querySelectorAll("th button, tbody tr")];
  const focused = stops().findIndex((stop) => stop.matches(":focus-visible"));
  const headers = content.columns.map((column) => headerCell(column, content));
  const rows = items.slice(0, ROWS_MAX).map((item) => bodyRow(item, content));
  if (rows.length > 0) rows[0].tabIndex = 0;

  const head = element("thead", {}, element("tr", {}, ...headers));
  container.replaceChildren(element("table", {}, head, element("tbody", {}, ...rows)));
  if (items.length > ROWS_MAX)
    container.append(element("p", { className: "note" }, `The first ${ROWS_MAX} of ${items.length} rows.`));
  if (focused >= 0)
    /** @type {HTMLElement?} */ (stops()[focused] ?? rows[0])?.focus({ preventScroll: true });
}

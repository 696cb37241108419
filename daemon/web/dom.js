// Building elements. Text only ever enters the page as text nodes, so a name can never become markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string} text
 * @param {() => void} action
 * @param {Partial<HTMLButtonElement>} [properties]
 */
export function button(text, action, properties = {}) {
  return element("button", { type: "button", onclick: action, ...properties }, text);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} color */
export function swatch(color) {
  const square = element("span", { className: "swatch" });
  square.style.background = color;
  return square;
}

/**
 * What stands in for content that cannot be shown.
 * @param {string} title
 * @param {Child[]} details
 */
export function placeholder(title, ...details) {
  const paragraphs = details.map((detail) => element("p", {}, detail));
  return element("div", { className: "placeholder" }, element("h3", {}, title), ...paragraphs);
}

const tooltip = element("div", { className: "tooltip", hidden: true });

/**
 * @param {{clientX: number, clientY: number}} at
 * @param {string} title
 * @param {Child[][]} rows
 */
export function showTooltip(at, title, rows) {
  const lines = rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell))));
  tooltip.replaceChildren(element("strong", {}, title), element("table", {}, ...lines));
  tooltip.hidden = false;
  document.body.append(tooltip);

  const gap = 14;
  const place = (/** @type {number} */ start, /** @type {number} */ size, /** @type {number} */ room) =>
    `${Math.max(0, start + gap + size < room ? start + gap : start - gap - size)}px`;
  tooltip.style.left = place(at.clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = place(at.clientY, tooltip.offsetHeight, innerHeight);
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/**
 * Clears a canvas, and makes it as sharp as the screen. The context draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function startDrawing(canvas) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);

  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.textBaseline = "middle";
  return context;
}

/**
 * Single keys, for as long as the user is not typing into a field.
 * @param {Record<string, () => void>} actions
 */
export function bindShortcuts(actions) {
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, select");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

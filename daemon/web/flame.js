// A flame graph. Only what is in view and wide enough to see is drawn, so the cost follows the screen and not
// the tree.
import { element, hideTooltip, showTooltip, startDrawing } from "./dom.js";
import { printable } from "./format.js";
import { FRAME_INK, onThemeChange, themeColor } from "./theme.js";
import { CallNode, walk } from "./tree.js";

const ROW_HEIGHT = 20;
const TEXT_PADDING = 4;
const ZOOM_MILLISECONDS = 160;

/**
 * @typedef {object} FlameOptions
 * @property {string} label for screen readers
 * @property {boolean} [upward] with the root at the bottom
 * @property {(node: CallNode) => string} color
 * @property {(node: CallNode) => string[][]} describe the rows of its tooltip
 * @property {(node: CallNode) => void} [onZoom]
 * @property {(node: CallNode) => void} onCallers
 */

export class FlameGraph {
  /** @param {FlameOptions} options */
  constructor(options) {
    this.options = options;
    this.root = new CallNode("", "root", undefined, null);
    this.zoomed = this.root;
    this.cursor = this.root;
    /** @type {CallNode | null} */
    this.hovered = null;
    /** @type {((node: CallNode) => boolean) | null} */
    this.matches = null;
    this.span = { left: 0, width: 1 };
    this.animation = 0;
    /** @type {Map<CallNode, string>} */
    this.colors = new Map();

    this.canvas = element("canvas");
    this.outline = element("div", { className: "outline", hidden: true });
    this.sheet = element("div", {}, this.canvas, this.outline);
    this.announcement = element("span", { className: "unseen", ariaLive: "polite" });
    this.element = element("div", { className: "flame", tabIndex: 0 }, this.announcement, this.sheet);
    this.element.setAttribute("role", "application");
    this.element.ariaLabel = `${options.label}. Arrow keys move, Enter zooms, C shows callers.`;
    this.listen();
  }

  listen() {
    this.canvas.onmousemove = (event) => this.hover(this.nodeAt(event), event);
    this.canvas.onmouseleave = (event) => this.hover(null, event);
    this.canvas.onclick = (event) => {
      const node = this.nodeAt(event);
      if (node) this.choose(node);
    };
    this.canvas.oncontextmenu = (event) => {
      const node = this.nodeAt(event);
      if (!node?.isFunction) return;
      event.preventDefault();
      this.options.onCallers(node);
    };
    this.element.onkeydown = (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event.key)) event.preventDefault();
    };
    this.element.onscroll = () => this.draw();
    this.element.onfocus = () => this.placeOutline();
    this.element.onblur = () => {
      this.hovered = null;
      hideTooltip();
      this.placeOutline();
    };
    new ResizeObserver(() => this.resize()).observe(this.element);
    onThemeChange(() => {
      this.colors.clear();
      this.draw();
    });
  }

  /**
   * @param {CallNode} root
   * @param {CallNode} zoomed
   */
  show(root, zoomed = root) {
    cancelAnimationFrame(this.animation);
    this.colors.clear();
    this.root = root;
    this.zoomed = this.cursor = zoomed;
    this.hovered = null;
    this.span = { left: zoomed.left, width: zoomed.width };
    this.resize();
  }

  /** @param {CallNode} node */
  choose(node) {
    this.zoomTo(node);
    this.options.onZoom?.(node);
  }

  /** @param {CallNode} node */
  zoomTo(node) {
    const from = this.span;
    const started = performance.now();
    const length = matchMedia("(prefers-reduced-motion)").matches ? 0 : ZOOM_MILLISECONDS;
    const step = () => {
      const left = (1 - Math.min(1, (performance.now() - started + 1) / length)) ** 3;
      this.span = {
        left: node.left + (from.left - node.left) * left,
        width: node.width + (from.width - node.width) * left,
      };
      this.draw();
      if (left > 0) this.animation = requestAnimationFrame(step);
    };

    cancelAnimationFrame(this.animation);
    this.zoomed = this.cursor = node;
    this.resize();
    this.reveal(node);
    this.animation = requestAnimationFrame(step);
  }

  /** Makes the scrolled sheet as tall as the zoomed tree is deep. */
  resize() {
    const narrowest = this.zoomed.width / Math.max(1, this.element.clientWidth);
    let depth = 0;
    walk(this.zoomed, (node) => {
      depth = Math.max(depth, node.depth);
      return node.width >= narrowest;
    });

    const fromBottom = this.element.scrollHeight - this.element.scrollTop;
    this.canvas.style.height = `${this.element.clientHeight}px`;
    this.sheet.style.height = `${Math.max((depth + 1) * ROW_HEIGHT, this.element.clientHeight)}px`;
    if (this.options.upward) this.element.scrollTop = this.element.scrollHeight - fromBottom;
    this.draw();
  }

  /** Where depth 0 is on the canvas, and how far each further row is from the last. */
  rows() {
    const scrolled = this.element.scrollTop;
    return this.options.upward
      ? { origin: this.sheet.clientHeight - ROW_HEIGHT - scrolled, pitch: -ROW_HEIGHT }
      : { origin: -scrolled, pitch: ROW_HEIGHT };
  }

  /** Gives the part of a node that lies across the canvas. */
  projection() {
    const { origin, pitch } = this.rows();
    const room = this.canvas.clientWidth;
    const scale = room / this.span.width;

    return (/** @type {{left: number, width: number, depth: number}} */ node) => {
      const start = (node.left - this.span.left) * scale;
      const x = Math.max(0, start);
      return { x, y: origin + node.depth * pitch, width: Math.min(room, start + node.width * scale) - x };
    };
  }

  /** @param {MouseEvent} event */
  nodeAt(event) {
    const { origin, pitch } = this.rows();
    const depth = Math.floor((event.offsetY - origin) / ROW_HEIGHT) * Math.sign(pitch);
    const at = this.span.left + (event.offsetX / this.canvas.clientWidth) * this.span.width;

    /** @type {CallNode | undefined} */
    let node = this.root;
    while (node && node.depth < depth)
      node = node.children.find((child) => at >= child.left && at < child.left + child.width);
    return node ?? null;
  }

  /**
   * @param {CallNode | null} node
   * @param {{clientX: number, clientY: number}} at
   */
  hover(node, at) {
    if (node) showTooltip(at, printable(node.name), this.options.describe(node));
    else hideTooltip();

    this.hovered = node;
    this.canvas.style.cursor = node ? "pointer" : "";
    this.placeOutline();
  }

  /** @param {CallNode} node */
  reveal(node) {
    const { y } = this.projection()(node);
    const below = y + ROW_HEIGHT - this.element.clientHeight;
    this.element.scrollTop += y < 0 ? y : Math.max(0, below);
  }

  /** @param {CallNode} node */
  moveCursor(node) {
    let ancestor = node;
    while (ancestor.parent && ancestor.depth > this.zoomed.depth) ancestor = ancestor.parent;
    if (ancestor !== this.zoomed) this.choose(node);

    this.cursor = node;
    this.reveal(node);
    const { x, y } = this.projection()(node);
    const corner = this.canvas.getBoundingClientRect();
    this.hover(node, { clientX: corner.x + x, clientY: corner.y + y + ROW_HEIGHT / 2 });
    this.announcement.textContent = [node.name, ...this.options.describe(node).flat()].join(" ");
  }

  /**
   * @param {string} key
   * @returns {boolean} whether the key means something here
   */
  press(key) {
    const { parent, children } = this.cursor;
    const siblings = parent?.children ?? [];
    const place = siblings.indexOf(this.cursor);
    /** @type {Record<string, CallNode | null | undefined>} */
    const moves = {
      ArrowUp: this.options.upward ? children[0] : parent,
      ArrowDown: this.options.upward ? parent : children[0],
      ArrowLeft: siblings[place - 1],
      ArrowRight: siblings[place + 1],
    };

    if (key in moves) this.moveCursor(moves[key] ?? this.cursor);
    else if (key === "Enter") this.choose(this.cursor);
    else if (key === "Escape") this.choose(this.root);
    else if (key === "c" && this.cursor.isFunction) this.options.onCallers(this.cursor);
    else return false;
    return true;
  }

  draw() {
    if (this.canvas.clientWidth === 0) return;

    const context = startDrawing(this.canvas);
    const project = this.projection();
    const height = this.canvas.clientHeight;
    const narrowest = this.span.width / this.canvas.clientWidth;
    const [faint, found] = ["faint", "found"].map(themeColor);

    context.font = `12px ${themeColor("mono")}`;
    const letterWidth = context.measureText("m").width;

    /**
     * @param {{x: number, y: number, width: number}} box
     * @param {string} color
     */
    const fill = ({ x, y, width }, color) => {
      context.fillStyle = color;
      context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
    };

    const pending = [this.root];
    for (let node; (node = pending.pop());) {
      const box = project(node);
      const isPast = this.options.upward ? box.y < -ROW_HEIGHT : box.y > height;
      if (!(box.width > 0.01) || isPast) continue;

      if (box.y > -ROW_HEIGHT && box.y < height) {
        const matches = this.matches?.(node);
        context.globalAlpha = matches === false || node.depth < this.zoomed.depth ? 0.5 : 1;
        fill(box, matches ? found : this.colorOf(node));

        const letters = Math.floor((box.width - 2 * TEXT_PADDING) / letterWidth);
        if (letters >= 3) {
          const name = printable(node.name);
          const text = name.length <= letters ? name : `${name.slice(0, letters - 1)}…`;
          context.fillStyle = FRAME_INK;
          context.fillText(text, box.x + TEXT_PADDING, box.y + ROW_HEIGHT / 2, box.width - TEXT_PADDING);
        }
        context.globalAlpha = 1;
      }

      // The widest come first. The rest share one grey box, as a gap would read as the node's own time.
      const last = node.children[node.children.length - 1];
      for (const child of node.children) {
        if (child.width < narrowest) {
          const rest = project({
            left: child.left,
            width: last.left + last.width - child.left,
            depth: child.depth,
          });
          if (rest.width > 0) fill(rest, faint);
          break;
        }
        pending.push(child);
      }
    }
    this.placeOutline();
  }

  /** An element of its own, so that moving the pointer draws nothing. */
  placeOutline() {
    const marked = this.hovered ?? (this.element.matches(":focus-visible") ? this.cursor : null);
    this.outline.hidden = !marked;
    if (!marked) return;

    const { x, y, width } = this.projection()(marked);
    const top = y + this.element.scrollTop;
    Object.assign(this.outline.style, { left: `${x}px`, top: `${top}px`, width: `${Math.max(0, width)}px` });
  }

  /** @param {CallNode} node */
  colorOf(node) {
    if (!this.colors.has(node)) this.colors.set(node, this.options.color(node));
    return this.colors.get(node) ?? "";
  }
}

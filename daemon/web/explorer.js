// The flame graph with its search, its table of functions and its callers view. The page and the standalone
// file both use it.
import { bindShortcuts, button, element, hideTooltip, placeholder, swatch } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { formatPercent, printable } from "./format.js";
import { renderTable } from "./table.js";
import { onThemeChange } from "./theme.js";
import { callersAndCallees, follow, outermost, pathOf } from "./tree.js";

const VIEWS = { both: "Both", flame: "Flame graph", table: "Functions" };

/**
 * A regular expression, which ignores case. Text that occurs as it is matches too, since names are full of
 * brackets and stars.
 * @param {string} search
 * @returns {(frame: {name: string}) => boolean}
 */
function searchFor(search) {
  const literal = search.toLowerCase();
  /** @type {Map<string, boolean>} */
  const verdicts = new Map();
  /** @type {RegExp | undefined} */
  let pattern;
  try {
    pattern = /^\[.*\]$/.test(search) ? undefined : new RegExp(search, "i");
  } catch {
    pattern = undefined;
  }

  return ({ name }) => {
    if (!verdicts.has(name))
      verdicts.set(name, name.toLowerCase().includes(literal) || !!pattern?.test(name));
    return !!verdicts.get(name);
  };
}

export class Explorer {
  /** @param {import("./state.js").State} state uses view, search, zoom, callers and function_sort */
  constructor(state) {
    this.state = state;
    /** @type {import("./readings.js").Reading | null} */
    this.reading = null;
    /** @type {Record<string, unknown[]>} What each part was last drawn from. */
    this.drawn = {};

    const common = {
      color: (/** @type {import("./tree.js").CallNode} */ node) => this.reading?.color(node) ?? "",
      describe: (/** @type {import("./tree.js").CallNode} */ node) => this.reading?.describe(node) ?? [],
      onCallers: (/** @type {{name: string}} */ frame) => this.showCallers(frame.name),
    };
    this.flame = new FlameGraph({ ...common, label: "Flame graph", onZoom: (node) => this.onZoom(node) });
    this.callers = new FlameGraph({ ...common, label: "Callers", upward: true });
    this.callees = new FlameGraph({ ...common, label: "Callees" });

    this.search = element("input", {
      type: "search",
      placeholder: "Search functions  /",
      spellcheck: false,
    });
    this.search.ariaLabel = "Search functions";
    this.search.oninput = () => state.set({ search: this.search.value }, { replace: true });
    this.found = element("output", { className: "note" });
    this.legend = element("span", { className: "legend" });
    this.reset = button("Reset zoom", () => this.flame.choose(this.flame.root));
    this.toCallers = button("Callers", () => this.showCallers(this.flame.zoomed.name));
    this.toCallers.title = "Of the zoomed function. A right click on any frame does the same.";
    this.views = Object.entries(VIEWS).map(([view, title]) =>
      button(title, () => state.set({ view: view === "both" ? "" : view }), { value: view }),
    );
    this.functions = element("div", { className: "functions scroller" });
    this.callersTitle = element("code");
    this.sandwich = element(
      "div",
      { className: "sandwich" },
      element(
        "div",
        { className: "bar" },
        "Callers of",
        this.callersTitle,
        button("Close", () => this.showCallers("")),
      ),
      this.callers.element,
      element("div", { className: "bar" }, "What it calls"),
      this.callees.element,
    );
    this.message = element("div", { className: "message" });
    this.panes = element("div", { className: "panes" }, this.functions, this.flame.element, this.sandwich);

    const views = element("span", { className: "segments" }, ...this.views);
    this.toolbar = element("div", { className: "bar" }, this.search, this.found, this.legend);
    this.toolbar.append(this.toCallers, this.reset, views);
    this.element = element(
      "section",
      { className: "card explorer" },
      this.toolbar,
      this.panes,
      this.message,
    );
    this.element.ariaLabel = "Stacks";

    state.addEventListener("change", () => this.render());
    onThemeChange(() => {
      this.drawn.table = [];
      this.render();
    });
    bindShortcuts({
      "/": () => this.search.select(),
      f: () => (this.sandwich.hidden ? this.flame : this.callers).element.focus(),
    });
    this.showMessage(placeholder("Loading…"));
  }

  /** @param {import("./readings.js").Reading} reading */
  show(reading) {
    this.reading = reading;
    this.render();
  }

  /** @param {HTMLElement} message in place of the stacks */
  showMessage(message) {
    this.reading = null;
    this.message.replaceChildren(message);
    this.render();
  }

  /** @param {string} name */
  showCallers(name) {
    const byKeyboard = document.activeElement?.matches(".flame");
    hideTooltip();
    this.state.set({
      callers: name,
      view: this.state.get("view") === "table" ? "" : this.state.get("view"),
    });
    if (byKeyboard) this.callers.element.focus();
  }

  /** @param {import("./tree.js").CallNode} node */
  onZoom(node) {
    this.state.set({ zoom: pathOf(node) });
  }

  /**
   * @param {string} part
   * @param {unknown[]} inputs
   */
  isStale(part, ...inputs) {
    const earlier = this.drawn[part] ?? [];
    this.drawn[part] = inputs;
    return inputs.some((input, i) => input !== earlier[i]);
  }

  render() {
    const { reading, state } = this;
    this.toolbar.hidden = this.panes.hidden = !reading;
    this.message.hidden = !!reading;
    if (!reading) return;

    const view = state.get("view") in VIEWS ? state.get("view") : "both";
    for (const choice of this.views) choice.ariaPressed = String(choice.value === view);
    this.legend.replaceChildren(
      ...reading.legend().map(([color, name]) => element("span", {}, swatch(color), name)),
    );

    if (this.isStale("sandwich", reading, state.get("callers"))) this.renderSandwich(reading);
    this.functions.hidden = view === "flame";
    this.sandwich.hidden = view === "table" || !this.callersTitle.textContent;
    this.flame.element.hidden = view === "table" || !this.sandwich.hidden;

    const zoomed = follow(reading.root, state.getAll("zoom"));
    if (this.flame.root !== reading.root) this.flame.show(reading.root, zoomed);
    else if (this.flame.zoomed !== zoomed) this.flame.zoomTo(zoomed);
    this.reset.disabled = !zoomed.parent || this.flame.element.hidden;
    this.toCallers.disabled = !zoomed.isFunction || this.flame.element.hidden;

    if (this.isStale("search", reading, state.get("search"))) this.renderSearch(reading);
    if (
      this.isStale(
        "table",
        reading,
        ...["search", "callers", "function_sort"].map((name) => state.get(name)),
      )
    )
      this.renderFunctions(reading);
  }

  /** @param {import("./readings.js").Reading} reading */
  renderSandwich(reading) {
    const name = this.state.get("callers");
    // A function in the table may be too rare to have stayed in the tree.
    const trees = callersAndCallees(reading.root, name);

    this.callersTitle.textContent =
      printable(name) + (name && !trees.callers.width ? " (not in this graph)" : "");

    for (const side of /** @type {const} */ (["callers", "callees"])) {
      const graph = this[side];
      graph.show(trees[side], follow(trees[side], graph.root.name === name ? pathOf(graph.zoomed) : []));
    }
  }

  /** @param {import("./readings.js").Reading} reading */
  renderSearch(reading) {
    const search = this.state.get("search");
    const matches = search ? searchFor(search) : null;
    const inGraph =
      matches &&
      ((/** @type {import("./tree.js").CallNode} */ node) => node.kind !== "root" && matches(node));

    if (this.search.value !== search) this.search.value = search;
    for (const graph of [this.flame, this.callers, this.callees]) {
      graph.matches = inGraph;
      graph.draw();
    }

    const found = inGraph ? outermost(reading.root, inGraph) : [];
    const share = formatPercent(
      found.reduce((sum, node) => sum + node.value, 0),
      reading.root.value,
    );
    this.found.textContent = !search ? "" : found.length > 0 ? `${share} of the total` : "No match";
  }

  /** @param {import("./readings.js").Reading} reading */
  renderFunctions(reading) {
    renderTable(this.functions, {
      columns: reading.columns,
      items: reading.functions.filter(searchFor(this.state.get("search"))),
      sort: this.state.get("function_sort") || reading.sort,
      onSort: (sort) => this.state.set({ function_sort: sort }, { replace: true }),
      onChoose: ({ name }) => this.showCallers(name === this.state.get("callers") ? "" : name),
      isChosen: ({ name }) => name === this.state.get("callers"),
    });
  }
}

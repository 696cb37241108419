// The bars at the top of the page. They only read and change the state.
import { bindShortcuts, button, byId, element } from "./dom.js";
import { formatSpan, localTime, printable } from "./format.js";
import { DEFAULT_GROUPING, grouping, spanOf, stepBack } from "./scope.js";
import { otherTheme, setTheme } from "./theme.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("./timeline.js").Timeline} Timeline */

export const DEFAULT_SECONDS = 900;

/** @type {[string, string][]} */
const RANGES = [
  ["60", "Last minute"],
  ["300", "Last 5 minutes"],
  ["900", "Last 15 minutes"],
  ["3600", "Last hour"],
  ["21600", "Last 6 hours"],
  ["86400", "Last day"],
  ["604800", "Last week"],
];

const field = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Leaves the list alone if it is the same, since a refresh must not close it under the pointer.
 * @param {string} id
 * @param {string[][]} choices values and their titles
 * @param {string} chosen
 */
function fillSelect(id, choices, chosen) {
  const select = /** @type {HTMLSelectElement} */ (byId(id));
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];

  if (select.dataset.choices !== JSON.stringify(all))
    select.replaceChildren(...all.map(([value, title]) => new Option(printable(title), value)));
  select.dataset.choices = JSON.stringify(all);
  select.value = chosen;
}

export class Controls {
  /**
   * @param {State} state
   * @param {Timeline} timeline
   */
  constructor(state, timeline) {
    this.state = state;
    this.timeline = timeline;
    this.events = ["cpu"];
    /** @type {string[]} */
    this.labels = [];

    this.bindFields();
    this.bindButtons();
    setTheme(localStorage.getItem("theme"));
    state.addEventListener("change", () => this.render());
    this.render();
  }

  bindFields() {
    const { state } = this;

    for (const name of ["event", "by", "match", "focus"])
      field(name).onchange = () => state.set({ [name]: field(name).value });

    field("last").onchange = () => {
      const { value } = field("last");
      state.set(
        value === "fixed"
          ? { range: this.shownRange().join("-") }
          : { last: value, range: "", span: "", base: "" },
      );
    };
    field("from").onchange = field("until").onchange = () => {
      const [from, until] = ["from", "until"].map((id) => Date.parse(field(id).value) / 1000);
      if (from >= 0 && from < until) state.set({ range: `${from}-${until}`, span: "", base: "" });
    };
  }

  bindButtons() {
    const { state } = this;
    const help = /** @type {HTMLDialogElement} */ (byId("help"));

    byId("live").onclick = () => state.set({ live: state.get("live") ? "" : "1", range: "" });
    byId("compare").onclick = () => this.toggleComparison();
    byId("zoom-in").onclick = () => state.set({ range: state.get("span"), span: "", live: "" });
    byId("clear-span").onclick = () => state.set({ span: "", base: "" });
    byId("show-help").onclick = () => help.open || help.showModal();
    byId("close-help").onclick = () => help.close();
    byId("theme").onclick = () => {
      localStorage.setItem("theme", otherTheme());
      setTheme(otherTheme());
    };
    for (const name of ["base", "span"])
      byId(`edit-${name}`).onclick = () => {
        this.timeline.editing = name;
        this.render();
      };

    const click = (/** @type {string} */ id) => () => byId(id).click();
    bindShortcuts({
      r: click("refresh"),
      l: click("live"),
      d: click("compare"),
      t: click("theme"),
      "?": click("show-help"),
      u: () => stepBack(state, state.getAll("step").length - 1),
      g: () =>
        byId("groups")
          .querySelector(/** @type {"tr"} */ ("tbody tr"))
          ?.focus(),
      s: () => byId("timeline").focus(),
    });
  }

  /** @returns {import("./scope.js").Span} */
  shownRange() {
    const { chart } = this.timeline;
    const now = Math.floor(Date.now() / 1000);
    return chart ? [Math.floor(chart.from), Math.ceil(chart.until)] : [now - DEFAULT_SECONDS, now];
  }

  /** Starts with the chosen time against the time just before it, or else the two halves. */
  toggleComparison() {
    const [from, until] = this.shownRange();
    const [start, end] = spanOf(this.state, "span") ?? [Math.floor((from + until) / 2), until];

    if (this.state.get("base")) this.state.set({ base: "", zoom: "" });
    else this.state.set({ span: `${start}-${end}`, base: `${2 * start - end}-${start}`, zoom: "" });
  }

  /**
   * @param {string[]} events
   * @param {string[]} labels
   */
  offer(events, labels) {
    this.events = events;
    this.labels = labels;
    this.render();
  }

  render() {
    const { state } = this;
    const [range, span, base] = ["range", "span", "base"].map((name) => spanOf(state, name));
    const others = this.labels.filter((label) => label !== "container").map((label) => [label, label]);

    fillSelect(
      "event",
      this.events.map((event) => [event, event]),
      state.get("event") || "cpu",
    );
    fillSelect("by", [[DEFAULT_GROUPING, "container"], ...others], grouping(state));
    fillSelect(
      "last",
      [...RANGES, ["fixed", "From and until…"]],
      range ? "fixed" : state.get("last") || `${DEFAULT_SECONDS}`,
    );

    const texts = {
      match: state.get("match"),
      focus: state.get("focus"),
      from: range ? localTime(range[0]) : "",
      until: range ? localTime(range[1]) : "",
    };
    for (const [id, text] of Object.entries(texts))
      if (field(id) !== document.activeElement) field(id).value = text;

    byId("fixed").hidden = !range;
    byId("live").ariaPressed = String(!!state.get("live"));
    byId("compare").ariaPressed = String(!!base);
    byId("editing").hidden = !base;
    byId("zoom-in").hidden = !span || !!base;
    byId("clear-span").hidden = !span && !base;
    byId("drag-hint").hidden = !!span || !!base;
    for (const name of ["base", "span"])
      byId(`edit-${name}`).ariaPressed = String(this.timeline.editing === name);
    byId("edit-base").title = base ? formatSpan(...base) : "";

    const titles = ["Whole host", ...state.getAll("path")];
    byId("path").replaceChildren(
      ...titles.map((title, depth) =>
        depth === titles.length - 1
          ? element("strong", {}, printable(title))
          : button(printable(title), () => stepBack(state, depth)),
      ),
    );
  }
}

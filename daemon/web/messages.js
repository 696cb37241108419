// What the page says when it has nothing to draw, and what to do about it.
import { ApiError, setToken } from "./api.js";
import { button, element, placeholder } from "./dom.js";
import { formatCount, formatDuration, formatSpan, unixSeconds } from "./format.js";
import { selection } from "./scope.js";

/**
 * @param {string} title
 * @param {string} reason
 * @param {() => void} retry
 */
export function tokenForm(title, reason, retry) {
  const input = element("input", {
    type: "password",
    placeholder: "Token",
    ariaLabel: "Token",
    autocomplete: "off",
  });
  const form = element("form", { className: "bar" }, input, element("button", {}, "Unlock"));
  const words = reason.split("`").map((part, i) => (i % 2 ? element("code", {}, part) : part));

  form.onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    retry();
  };
  return placeholder(title, element("span", {}, ...words), form);
}

/**
 * @param {unknown} error
 * @param {() => void} retry
 */
export function failureMessage(error, retry) {
  const text = error instanceof Error ? error.message : String(error);
  const status = error instanceof ApiError ? error.status : 500;

  if (status === 401 || status === 403) return tokenForm("No access", text, retry);
  if (status === 400)
    return placeholder("perfd cannot answer that", text, element("a", { href: "#" }, "Start over"));
  return placeholder(
    status === 0 ? "perfd is not answering" : "That failed",
    text,
    button("Try again", retry),
  );
}

/**
 * @param {import("./types.js").Extent} extent
 * @param {import("./types.js").Status} status
 * @param {import("./state.js").State} state
 */
export function emptyMessage(extent, status, state) {
  const { match, focus } = selection(state);

  if (extent.covered_seconds === 0 && status.oldest) {
    const held = formatSpan(unixSeconds(status.oldest), status.now);
    return placeholder("perfd was not sampling in this range", `Its data lies within ${held}.`);
  }
  if (match || focus) {
    const clear = () => state.set({ match: "", focus: "", path: "", step: "", step_by: "", by: "" });
    return placeholder(
      "No samples match",
      "Nothing that passes the filters ran in this range.",
      button("Clear the filters", clear),
    );
  }
  return placeholder("No samples yet", "Idle time is not sampled. Run something, or choose a longer range.");
}

/**
 * What a reader must know to trust the figures.
 * @param {import("./types.js").Extent & {base?: import("./types.js").Extent}} extent
 * @param {import("./types.js").Status} status
 */
export function caveats(extent, status) {
  return [
    !status.sampling && "perfd is not sampling. See journalctl -u perfd.",
    extent.lost > 0 &&
      `${formatCount(extent.lost)} samples were lost on this host. perfctl status says why.`,
    extent.resolution_seconds > 60 &&
      `These figures come in steps of ${formatDuration(extent.resolution_seconds)}.`,
    extent.base?.samples === 0 && "The base has no samples, so everything looks new.",
    extent.notice ?? extent.base?.notice,
  ]
    .filter(Boolean)
    .join(" ");
}

// The flame graph in one file. web.c joins this to the modules that it imports.
import { bindShortcuts, button, byId, element, placeholder } from "./dom.js";
import { Explorer } from "./explorer.js";
import { formatExtent, printable } from "./format.js";
import { profileReading } from "./readings.js";
import { State } from "./state.js";
import { otherTheme, setTheme } from "./theme.js";

/** @param {import("./types.js").Profile} profile */
function showStandalone(profile) {
  const explorer = new Explorer(new State());
  const switchTheme = () => setTheme(otherTheme());
  const title = element("h1", {}, printable(document.title));
  const extent = element(
    "span",
    { className: "note wide" },
    `${formatExtent(profile)} ${profile.notice ?? ""}`,
  );

  setTheme(null);
  bindShortcuts({ t: switchTheme });
  document.body.append(
    element("header", { className: "bar" }, title, extent, button("Theme", switchTheme)),
    element("main", {}, explorer.element),
  );

  if (profile.samples > 0) explorer.show(profileReading(profile));
  else explorer.showMessage(placeholder("No samples", "Nothing in this selection ran in this range."));
}

showStandalone(JSON.parse(byId("profile").textContent ?? ""));

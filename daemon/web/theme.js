// Light and dark, and the colours of what is drawn on canvases.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const themeChanges = new EventTarget();

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string | null} choice "light", "dark", or nothing to follow the system */
export function setTheme(choice) {
  const apply = () => {
    document.documentElement.dataset.theme = choice || (systemIsDark.matches ? "dark" : "light");
    themeChanges.dispatchEvent(new Event("change"));
  };
  systemIsDark.onchange = apply;
  apply();
}

export function otherTheme() {
  return isDark() ? "light" : "dark";
}

/** @param {() => void} redraw */
export function onThemeChange(redraw) {
  themeChanges.addEventListener("change", redraw);
}

/** @param {string} name of a custom property in style.css */
export function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * The middle of each kind's band of hues, and its saturation.
 * @type {Record<string, [number, number]>}
 */
const KIND_TONES = { native: [32, 82], kernel: [205, 62], managed: [130, 42], plumbing: [275, 35] };

/** Frames are light in both themes. */
export const FRAME_INK = "#14171c";

/**
 * A function keeps its colour in every graph. One that has only an offset for a name is paler.
 * @param {string} kind
 * @param {string} name
 */
export function frameColor(kind, name) {
  const [hue, saturation] = KIND_TONES[kind] ?? [220, 14];
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;

  const shade = name ? (hash % 25) - 12 : 0;
  const isOffset = /\+0x[\da-f]+$/.test(name);
  const lightness = (isDark() ? 56 : 68) + ((hash >>> 8) % 7) + (isOffset ? 7 : 0);
  return `hsl(${hue + shade} ${saturation * (isOffset ? 0.6 : 1) * (isDark() ? 0.8 : 1)}% ${lightness}%)`;
}

/** @param {number} strength from -1, gone, to 1, new */
export function changeColor(strength) {
  const size = Math.abs(strength);
  const lightness = isDark() ? 68 - 8 * size : 89 - 25 * size;
  return `hsl(${strength > 0 ? 4 : 215} ${Math.min(88, 150 * size)}% ${lightness}%)`;
}

// What the user has chosen, kept in the URL's fragment so that every view can be shared, reloaded and gone
// back to. It sends "change".

export class State extends EventTarget {
  constructor() {
    super();
    this.values = new URLSearchParams(location.hash.slice(1));
    addEventListener("popstate", () => {
      this.values = new URLSearchParams(location.hash.slice(1));
      this.dispatchEvent(new Event("change"));
    });
  }

  /**
   * @param {string} name
   * @returns {string} empty if it is not set
   */
  get(name) {
    return this.values.get(name) ?? "";
  }

  /** @param {string} name */
  getAll(name) {
    return this.values.getAll(name);
  }

  /**
   * @param {Record<string, string | string[]>} changes an empty value removes its name
   * @param {{replace?: boolean}} options replace makes no step for the Back button
   */
  set(changes, { replace = false } = {}) {
    const before = this.values.toString();
    for (const [name, value] of Object.entries(changes)) {
      this.values.delete(name);
      for (const item of value === "" ? [] : [value].flat()) this.values.append(name, item);
    }
    if (this.values.toString() === before) return;

    this.dispatchEvent(new Event("change"));
    history[replace ? "replaceState" : "pushState"](null, "", `#${this.values}`);
  }
}

// The address lists where each page so far began. Pages begin after a row, so none is repeated or
// missed when rows come and go.

import { h } from "./dom.js";
import { href } from "./router.js";
import { app } from "./state.js";
import { number } from "./words.js";

const SHORT = 10; // A list of this many table rows needs no second pair of links.

export class Paging {
  /** A view with several lists gives each a `name` that ends in "page". */
  constructor(params, { size = 50, name = "page" } = {}) {
    Object.assign(this, { params, size, name, trail: params.getAll(name) });
    this.after = this.trail.at(-1);
    this.skipped = this.trail.length * size;
    this.limit = size + 1; // The extra row shows whether there is another page.
  }

  /** Draw the rows that the daemon gave for `after` and `limit`, out of `total`. */
  show(fetched, total, cursorOf, draw, label) {
    const rows = fetched.slice(0, this.size);
    const next = fetched.length > this.size && [...this.trail, cursorOf(rows.at(-1))];
    const range = `${number(this.skipped + 1)}–${number(this.skipped + rows.length)} of ${number(total)}`;
    const hasPages = next || this.trail.length > 0;
    const bar = (isTop) => h("div", { class: "pager" },
      h("span", { class: "faint", role: isTop && "status" }, label ?? (rows.length > 0 && range)),
      hasPages && this.#step("Previous", this.trail.length > 0 && this.trail.slice(0, -1), isTop),
      hasPages && this.#step("Next", next, isTop));
    return h("div", {}, bar(true), draw(rows), hasPages && (label || rows.length > SHORT) && bar(false));
  }

  /** The same, for a list that is all here. */
  showPartOf(all, draw) {
    return this.show(all.slice(this.skipped, this.skipped + this.limit), all.length, () => this.skipped + this.size, draw);
  }

  #step(label, trail, isTop) {
    const params = new URLSearchParams(this.params);
    params.delete(this.name);
    for (const cursor of trail || []) params.append(this.name, cursor);
    const id = `${this.name}-${label}`;
    return h("a", {
      id: isTop && id, class: "button", role: "link", tabindex: 0, "data-focus": `#${id}`,
      href: trail && href(app.visit.name, params), "aria-disabled": !trail,
    }, label);
  }
}

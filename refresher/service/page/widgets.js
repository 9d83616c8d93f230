// The pieces that views are made of.

import { h } from "./dom.js";
import { href } from "./router.js";

export const faint = (...text) => h("p", { class: "faint" }, text);
export const row = (...children) => h("div", { class: "row" }, children);
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, children);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
export const link = (text, name, params) => h("a", { href: href(name, params) }, text);
export const section = (title, ...children) => h("section", {}, title && h("h2", {}, title), children);
export const columns = (...children) => h("div", { class: "columns" }, children);

export const heading = (title, summary, ...buttons) => h("div", { class: "heading" },
  h("div", {}, h("h1", { tabindex: -1 }, title), summary && faint(summary)), row(buttons));

export const personLink = ({ person_id, name }) => h("span", {},
  link(h("bdi", { class: "who" }, name ?? person_id), "person", { id: person_id }),
  name && [" ", h("bdi", { class: "id" }, person_id)]);

/** Each tile is a value, what it counts, and perhaps the view that lists them. */
export const tiles = (...all) => h("div", { class: "tiles" }, all.map(([value, label, view]) =>
  h(view ? "a" : "div", { class: "tile", href: view && href(view) }, h("b", {}, value), h("span", {}, label))));

export const facts = (entries) => h("dl", {}, Object.entries(entries).filter(([, value]) => value).map(
  ([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));

export const field = (label, properties, hint) => h("label", { class: "field" },
  h("span", {}, label, hint && h("small", {}, ` ${hint}`)), h("input", { autocomplete: "off", ...properties }));

export const choice = (label, options, properties) => h("label", { class: "field" },
  h("span", {}, label),
  h("select", properties, options.map(([value, text]) => h("option", { value }, text))));

/** `cells` has a function for each column, by its heading. On a phone, each row becomes a card. */
export function table(items, cells, whenEmpty, keyOf = () => undefined) {
  if (!items.length) return h("p", { class: "empty" }, whenEmpty);
  const named = Object.entries(cells).filter(([, cell]) => cell);
  return h("table", {},
    h("thead", {}, h("tr", {}, named.map(([title]) => h("th", { scope: "col" }, title)))),
    h("tbody", {}, items.map((item) => h("tr", { key: keyOf(item) },
      named.map(([title, cell]) => h("td", { "data-label": title }, h("div", {}, cell(item))))))));
}

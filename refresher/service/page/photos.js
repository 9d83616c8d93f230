// Stored photos. The history records each fetch, so each is fetched once.

import { get } from "./api.js";
import { h } from "./dom.js";
import { app, events, redraw } from "./state.js";

const KEPT = 300;
const cache = new Map();

function entry(id) {
  const found = cache.get(id) ?? {};
  if (!cache.delete(id)) {
    get(`photos/${id}`)
      .then((blob) => (found.url = URL.createObjectURL(blob)), (error) => (found.error = error))
      .then(redraw);
  }
  cache.set(id, found);
  if (cache.size > KEPT) drop(cache.keys().next().value);
  return found;
}

function drop(id) {
  URL.revokeObjectURL(cache.get(id).url);
  cache.delete(id);
}

export const dropPhotos = () => [...cache.keys()].forEach(drop);
export const isOnShow = (id) => Boolean(entry(id).url);

function image(id, alt, style) {
  const { url, error } = id ? entry(id) : { error: { status: 404 } };
  if (url) return h("img", { src: url, alt, style });
  return h("div", { class: "blank" }, error && (error.status === 404 ? "No photo" : "Not loaded"));
}

export const figure = (id, alt, caption, { synthetic } = {}) => h("figure", { key: id },
  h("div", { class: "frame" }, image(id, alt), synthetic && h("mark", {}, "Synthetic")),
  h("figcaption", {}, caption));

/** An aged photo laid over the one that it came from. */
export function comparison(aged) {
  const { local } = app.visit;
  const share = local.split ?? 50;
  const oninput = ({ target }) => {
    local.split = target.value;
    redraw();
  };
  return h("figure", { class: "comparison" },
    h("div", { class: "frame" },
      image(aged.aged_from, "The real photo"),
      image(aged.id, `The same, aged by ${aged.years} years`, { clipPath: `inset(0 0 0 ${share}%)` }),
      h("span", { class: "divider", style: { left: `${share}%` } }),
      h("mark", {}, "Synthetic")),
    h("input", { type: "range", value: share, oninput, "aria-label": "Share of the real photo on show" }),
    h("figcaption", { class: "ends" }, h("span", {}, "Real"), h("span", {}, `Aged by ${aged.years} years`)));
}

events.addEventListener("heard", retry);
events.addEventListener("reconnected", retry);

function retry() {
  for (const [id, { error }] of cache) if (error && error.status !== 404) drop(id);
}

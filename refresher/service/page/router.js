// The address says what is on show, so Back and reload keep the search, the page and the place.
//
// A view is a module with `title`, `load(params, previous)` and `draw(data, params)`. It may have
// `watched()`, and is loaded again whenever that gives something new.

import { app, events, redraw } from "./state.js";

const TYPING_MS = 200;
let views;
let visits = 0;
let typing, scrolling, focusNext;

export function href(name, params = {}) {
  const query = new URLSearchParams([...new URLSearchParams(params)].filter(([, value]) => value));
  return `#${name}${query.size ? `?${query}` : ""}`;
}

/** Start routing among these views. The first is the home. */
export function offer(available) {
  views = available;
  return arrive();
}

async function arrive() {
  if (!app.session) return;
  const [, wanted, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const name = Object.hasOwn(views, wanted) ? wanted : Object.keys(views)[0];
  const { scroll = 0, focus = focusNext } = history.state ?? {};
  const visit = {
    id: ++visits,
    name,
    view: views[name],
    params: new URLSearchParams(query),
    local: {}, // The view's own, for as long as it is on show.
    outcomes: {},
    left: new AbortController(),
    loads: 0,
  };
  focusNext = null;
  app.loading = true;
  redraw();
  await load(visit);
  if (visit.id !== visits || !app.session) return;
  app.visit?.left.abort();
  Object.assign(app, { visit, loading: false, menuIsOpen: false });
  redraw();
  scrollTo(0, scroll);
  const target = (focus && document.querySelector(`main ${focus}`)) || document.querySelector("h1");
  target.focus({ preventScroll: Boolean(history.state) });
}

async function load(visit) {
  const turn = ++visit.loads;
  visit.seen = JSON.stringify(visit.view.watched?.());
  const loaded = await Promise.resolve().then(() => visit.view.load(visit.params, visit.data)).then(
    (data) => ({ data, error: null }),
    (error) => ({ error }),
  );
  if (turn === visit.loads) Object.assign(visit, loaded);
}

export async function reload() {
  if (!app.visit) return;
  await load(app.visit);
  redraw();
}

/** Change what the view shows, from its first page, without adding a step to the history. */
export function setParams(changes) {
  const { name, params } = app.visit;
  for (const key of [...params.keys()]) if (key.endsWith("page")) params.delete(key);
  for (const [key, value] of Object.entries(changes)) params.set(key, value);
  history.replaceState(history.state, "", href(name, params));
  redraw();
  clearTimeout(typing);
  typing = setTimeout(reload, TYPING_MS);
}

function rememberPlace() {
  clearTimeout(scrolling);
  if (app.loading || !app.visit) return;
  const { id, hash } = document.activeElement;
  const focus = id ? `#${CSS.escape(id)}` : hash && `a[href="${CSS.escape(hash)}"]`;
  history.replaceState({ scroll: scrollY, focus }, "");
}

function rememberSoon() {
  clearTimeout(scrolling);
  scrolling = setTimeout(rememberPlace, TYPING_MS);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", arrive);
addEventListener("scroll", rememberSoon);
addEventListener("focusin", rememberSoon);
addEventListener("beforeunload", rememberPlace);
addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']");
  if (!link) return;
  rememberPlace();
  focusNext = link.dataset.focus;
  if (link.hash === location.hash) setTimeout(arrive); // The browser would do nothing.
});
events.addEventListener("reconnected", reload);
events.addEventListener("heard", () => {
  const { visit } = app;
  if (visit && visit.seen !== JSON.stringify(visit.view.watched?.())) reload();
});

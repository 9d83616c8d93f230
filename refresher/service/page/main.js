// Signing in, and the frame round every view.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { listen } from "./live.js";
import { dropPhotos } from "./photos.js";
import { href, offer, reload } from "./router.js";
import { app, events, isOperator, problems, redraw } from "./state.js";
import * as add from "./views/add.js";
import * as check from "./views/check.js";
import * as doors from "./views/doors.js";
import * as health from "./views/health.js";
import * as held from "./views/held.js";
import * as history from "./views/history.js";
import * as needs from "./views/needs.js";
import * as people from "./views/people.js";
import * as person from "./views/person.js";
import * as refresh from "./views/refresh.js";
import * as source from "./views/source.js";
import * as suspended from "./views/suspended.js";
import * as tokens from "./views/tokens.js";
import { faint, field, heading, link, notice } from "./widgets.js";
import { count, explain, number } from "./words.js";

const MENUS = {
  operator: { health, people, held, needs, doors, check, refresh, source, suspended, history, tokens },
  helpdesk: { people, doors },
};
const UNDER_PEOPLE = { operator: { person, add }, helpdesk: { person } };

async function signIn() {
  try {
    app.session = await get("session");
  } catch (error) {
    const isRefused = [401, 403].includes(error.status);
    if (isRefused) delete sessionStorage.token;
    app.signInError = isRefused ? "That is not a valid operator or helpdesk token." : explain(error);
    return redraw();
  }
  await listen();
  if (app.session) await offer({ ...MENUS[app.session.role], ...UNDER_PEOPLE[app.session.role] });
}

function signOut(signInError = null) {
  delete sessionStorage.token;
  document.querySelector("dialog").close();
  app.visit?.left.abort();
  Object.assign(app, { session: null, visit: null, pulse: null, silence: null, signInError });
  dropPhotos();
  redraw();
  document.querySelector("input").focus();
}

function signInView() {
  const onsubmit = (event) => {
    event.preventDefault();
    const typed = event.target.token.value.replace(/[^\w-]/g, "");
    if (typed) sessionStorage.token = typed;
    event.target.reset();
    signIn();
  };
  return h("main", { key: "sign-in", class: "sign-in" }, h("section", {},
    h("h1", { class: "brand" }, "refresher"),
    h("form", { onsubmit },
      field("Token", { name: "token", type: "password", required: !sessionStorage.token, autofocus: true }),
      h("button", { class: "primary" }, "Sign in")),
    h("div", { role: "alert" }, app.signInError && notice("bad", app.signInError)),
    faint("To make one: ", h("code", {}, "refresher token create NAME --role operator"))));
}

function sidebar() {
  const menu = MENUS[app.session.role];
  const current = app.visit && (app.visit.name in menu ? app.visit.name : "people");
  const counts = { health: problems().length, held: app.pulse?.held_captures };
  const toggle = () => {
    app.menuIsOpen = !app.menuIsOpen;
    redraw();
  };
  return h("header", { class: app.menuIsOpen && "open" },
    h("button", { type: "button", class: "skip", onclick: () => document.querySelector("h1").focus() }, "Skip to content"),
    h("span", { class: "brand" }, "refresher"),
    h("button", { type: "button", class: "menu", "aria-expanded": String(app.menuIsOpen), onclick: toggle }, "Menu"),
    h("nav", { "aria-label": "Views" }, Object.entries(menu).map(([name, view]) =>
      h("a", { href: href(name), "aria-current": name === current && "page" }, view.title,
        counts[name] > 0 && h("span", { class: `badge ${name === "health" ? "bad" : "info"}` }, number(counts[name]))))),
    h("div", { class: "account" },
      h("span", {}, h("bdi", {}, app.session.name), h("small", {}, app.session.role)),
      h("button", { type: "button", onclick: () => signOut() }, "Sign out")));
}

/** Whatever makes the rest of the page untrue stays in sight, however far it is scrolled. */
function banner() {
  const { silence, heardAt, visit } = app;
  const tryAgain = h("button", { type: "button", onclick: reload }, "Try again");
  if (silence) {
    const since = heardAt ? ` What you see is from ${heardAt.toLocaleTimeString()}, and may be out of date.` : "";
    return notice("bad", explain(silence), since, " Still trying.");
  }
  if (visit?.error) return notice("bad", explain(visit.error), " ", tryAgain);
  const mayBeUnseen = isOperator() && visit?.name !== "health" && problems().length > 0;
  return mayBeUnseen && notice("warn", `The site has ${count(problems().length, "problem")}. `, link("See Health", "health"));
}

function signedInView() {
  const { visit } = app;
  const content = visit && ("data" in visit ? visit.view.draw(visit.data, visit.params) : heading(visit.view.title));
  return h("div", { class: "shell" }, sidebar(),
    h("main", { "aria-busy": app.loading },
      h("div", { class: "banner", role: "alert" }, banner()),
      h("div", { key: `visit ${visit?.id}` }, content)));
}

events.addEventListener("unauthorised", () => app.session && signOut("Your token is no longer valid."));
events.addEventListener("redraw", () => {
  document.title = [app.visit?.view.title, "refresher"].filter(Boolean).join(" · ");
  render(document.querySelector("#app"), [app.session ? signedInView() : signInView()]);
});
if (sessionStorage.token) signIn();
else redraw();

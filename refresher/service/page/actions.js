// Buttons that change something. Each acts once, and its outcome stays beside it.

import { h, render } from "./dom.js";
import { listen } from "./live.js";
import { app, problems, redraw } from "./state.js";
import { explain, prose } from "./words.js";

/** Throw this to end an action with nothing said. */
const CANCELLED = Symbol("cancelled");
const dialog = document.querySelector("dialog");

/** Returns only if the operator agrees. `consequences` are paragraphs. */
export async function ask(question, consequences, yes, kind = "primary") {
  const answer = (value) => () => dialog.close(value);
  render(dialog, [
    h("h2", { id: "question" }, question),
    h("div", { id: "consequences" }, consequences.filter(Boolean).map((text) => h("p", {}, text))),
    h("div", { class: "row end" },
      h("button", { type: "button", autofocus: true, onclick: answer("") }, "Cancel"),
      h("button", { type: "button", class: kind, onclick: answer("yes") }, yes)),
  ]);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (!dialog.returnValue) throw CANCELLED;
}

/** Run `work`, which returns what to say, unless other work at this place is under way. */
export async function perform(place, work) {
  const { outcomes } = app.visit;
  if (outcomes[place]?.busy) return;
  outcomes[place] = { busy: true };
  redraw();
  try {
    const said = await work();
    outcomes[place] = said?.tone ? said : { tone: "good", text: said };
  } catch (error) {
    outcomes[place] = error === CANCELLED ? null : { tone: "bad", text: explain(error) };
  }
  redraw();
  listen();
  const note = document.getElementById(`outcome-${place}`);
  if (outcomes[place]?.text) note?.scrollIntoView({ block: "nearest" });
  if (document.activeElement === document.body) note?.focus(); // Its button has gone.
}

export function button(place, label, work, { kind, disabled, description } = {}) {
  // Unlike `disabled`, this keeps the focus where it is.
  const isOff = disabled || app.visit.outcomes[place]?.busy;
  const onclick = () => isOff || perform(place, work);
  return h("button", {
    key: label, type: "button", class: kind, "aria-disabled": isOff, "aria-label": description, onclick,
  }, label);
}

/** `work` is given the fields' values by name. */
export function form(place, label, work, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    perform(place, () => work(Object.fromEntries(new FormData(event.target)), event.target));
  };
  const submit = h("button", { class: "primary", "aria-disabled": app.visit.outcomes[place]?.busy }, label);
  return h("form", { onsubmit }, fields, h("div", { class: "row" }, submit, outcome(place)));
}

export function outcome(place) {
  const { busy, tone, text } = app.visit.outcomes[place] ?? {};
  return h("div", { key: "outcome", id: `outcome-${place}`, class: "outcome", role: "status", tabindex: -1 },
    busy && h("span", { class: "faint" }, "Working…"),
    text && h("p", { class: `notice ${tone}` }, typeof text === "string" ? prose(text) : text));
}

/** What to say of a change to who matches, which a host that does its own matching may have missed. */
export async function withHostsPart(text, refused) {
  await listen();
  const cause = refused ?? problems().find((problem) => problem.name === "write_back")?.cause;
  if (!cause) return text;
  return { tone: "warn", text: `${text} But the host's own vectors may not have followed: ${cause}. Write-back tries again at each sync.` };
}

addEventListener("hashchange", () => dialog.close());

// The second half of a double click, or a key held down, would act on whatever came up next.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button, a")) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}, true);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), true);

// Who did what, and when.

import { button, outcome } from "../actions.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { Paging } from "../paging.js";
import { setParams } from "../router.js";
import { choice, field, heading, link, personLink, row, section, table } from "../widgets.js";
import { actor, capital, when } from "../words.js";

const ACTIONS = {
  activate: "Activated",
  allow: "Allowed an erased id",
  approve: "Approved a capture",
  born_on: "Changed the date of birth",
  consent: "Gave consent",
  create_token: "Made a token",
  deactivate: "Deactivated",
  delete_suspended: "Deleted suspended photos",
  dismiss_home: "Dismissed a home",
  enroll: "Enrolled",
  erase: "Erased",
  export: "Exported",
  forget: "Undid learning",
  groups: "Changed groups",
  learn: "Learned a capture",
  merge: "Moved a badge",
  name: "Changed the name",
  promote: "Promoted a capture",
  publish: "Published a generation",
  redo_after_restore: "Redid revocations",
  refresh_consent: "Gave consent to refreshing",
  reject: "Rejected a capture",
  repack: "Changed the face models",
  restore: "Restored a photo",
  resume: "Resumed refreshes",
  revoke_token: "Revoked a token",
  rollback: "Rolled back",
  suspend: "Suspended photos",
  undo: "Undid a decision",
  view: "Looked at a person",
  view_photo: "Looked at a photo",
  withdraw_consent: "Withdrew consent",
  withdraw_refresh_consent: "Withdrew consent to refreshing",
  write_back: "Wrote to the host",
};

export const title = "History";

export function load(params) {
  const { after, limit } = new Paging(params);
  const moment = (name) => params.get(name) && new Date(params.get(name)).toISOString();
  const action = params.get("action");
  return get("history", {
    person_id: params.get("person")?.trim(), action, since: moment("since"), until: moment("until"),
    looks: Boolean(action || params.get("looks")), before: after, limit,
  });
}

function details(event) {
  const text = Object.entries(event.detail).map(([name, value]) => `${name.replaceAll("_", " ")}: ${String(value ?? "") || "none"}`).join(", ");
  const place = `event-${event.id}`;
  const undo = async () => {
    await post(`held/${event.detail.capture}/undo`);
    return ["The decision is undone. A capture that was ", link("held", "held"), " is held again."];
  };
  const isDecision = ["approve", "reject"].includes(event.action);
  return isDecision ? row(capital(text), button(place, "Undo", undo, { kind: "small" }), outcome(place)) : capital(text);
}

export const eventTable = (events, { ofOnePerson } = {}) => table(events, {
  When: (event) => when(event.at),
  Who: (event) => actor(event.actor),
  What: (event) => ACTIONS[event.action] ?? event.action,
  Person: !ofOnePerson && ((event) => event.person_id && (event.person_id.startsWith("erased:") ? "Someone erased" : personLink(event))),
  Details: details,
}, "Nothing is recorded.", (event) => event.id);

export function draw({ events, total }, params) {
  const bound = (name) => ({ id: name, value: params.get(name) ?? "", oninput: ({ target }) => setParams({ [name]: target.value }) });
  const actions = Object.entries(ACTIONS).sort(([, a], [, b]) => a.localeCompare(b));
  const onchange = ({ target }) => setParams({ looks: target.checked ? "yes" : "" });
  return [
    heading(title),
    section("",
      h("div", { class: "fields" },
        field("Person's id", { type: "search", maxlength: 254, ...bound("person") }),
        choice("Action", [["", "Any"], ...actions], bound("action")),
        field("From", { type: "datetime-local", ...bound("since") }),
        field("Until", { type: "datetime-local", ...bound("until") })),
      h("label", { class: "row" }, h("input", { id: "looks", type: "checkbox", checked: Boolean(params.get("looks")), onchange }), "Include who looked at what"),
      new Paging(params).show(events, total, (event) => event.id, eventTable)),
  ];
}

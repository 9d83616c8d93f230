// Who and what may call the daemon.

import { ask, button, form, outcome } from "../actions.js";
import { get, post, remove } from "../api.js";
import { h } from "../dom.js";
import { Paging } from "../paging.js";
import { reload } from "../router.js";
import { app } from "../state.js";
import { badge, choice, faint, field, heading, section, table } from "../widgets.js";
import { capital, day } from "../words.js";

const ROLES = [["door", "Door"], ["helpdesk", "Helpdesk"], ["monitor", "Monitor"]];

export const title = "Tokens";
export const load = () => get("tokens");

async function create(details, fields) {
  const { token } = await post("tokens", details);
  fields.reset();
  await reload();
  return [`Copy the token for ${details.name} now. It is never shown again: `, h("code", { class: "secret" }, token)];
}

async function revoke({ name, role }) {
  await ask(`Revoke the token ${name}?`, [
    "It stops working at once, and cannot be brought back.",
    role === "door" && "That door will let nobody in by face until it has a new one.",
    name === app.session.name && "It is yours, so you will be signed out.",
  ], "Revoke", "danger");
  await remove("tokens", { name }).finally(reload);
  return `Revoked ${name}.`;
}

export function draw(tokens, params) {
  const state = (token) => {
    const place = `token-${tokens.indexOf(token)}`;
    return [
      token.revoked_at ? badge("bad", `Revoked on ${day(token.revoked_at)}`)
        : button(place, "Revoke", () => revoke(token), { kind: "danger small", description: `Revoke ${token.name}` }),
      outcome(place),
    ];
  };
  const list = (rows) => table(rows, {
    Name: (token) => token.name,
    Role: (token) => capital(token.role),
    Group: (token) => token.group,
    Made: (token) => day(token.created_at),
    State: state,
  }, "There are no tokens.", (token) => token.name);
  return [
    heading(title),
    section("", new Paging(params).showPartOf(tokens, list)),
    section("A new token", form("create", "Make the token", create,
      h("div", { class: "fields" },
        field("Name", { name: "name", required: true, maxlength: 100 }),
        choice("Role", ROLES, { name: "role" }),
        field("A door's group", { name: "group", maxlength: 200 }, "optional")),
      faint("An operator's token can be made only on the server."))),
  ];
}

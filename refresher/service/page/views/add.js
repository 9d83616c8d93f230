// Enroll someone new.

import { form } from "../actions.js";
import { h } from "../dom.js";
import { enroll } from "../enrolling.js";
import { picker } from "../picker.js";
import { app, isConfigured } from "../state.js";
import { field, heading, personLink, section } from "../widgets.js";

export const title = "Add a person";
export const load = () => null;

async function add(details, fields) {
  const { local } = app.visit;
  const said = await enroll({ ...details, person_id: details.person_id.trim() });
  local.added = { person_id: details.person_id.trim(), name: details.name || null };
  fields.reset();
  return said;
}

export function draw() {
  const { added } = app.visit.local;
  return [
    heading(title, isConfigured("source") && "People in the source arrive by themselves. Someone added here keeps their access until you end it."),
    section("",
      form("add", "Enroll", add,
        picker(),
        h("div", { class: "fields" },
          field("Id", { name: "person_id", required: true, maxlength: 254 }),
          field("Name", { name: "name", maxlength: 200 }, "optional"),
          field("Groups", { name: "groups" }, "optional, as lab|yard"),
          field("Photo taken on", { name: "taken_on", type: "date" }, "optional"),
          field("Born on", { name: "born_on", type: "date" }, "optional"))),
      added && h("p", {}, "Last added: ", personLink(added))),
  ];
}

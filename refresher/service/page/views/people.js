// Find someone.

import { request } from "../api.js";
import { h } from "../dom.js";
import { Paging } from "../paging.js";
import { href, setParams } from "../router.js";
import { isOperator } from "../state.js";
import { badge, field, heading, personLink, section, table } from "../widgets.js";
import { day } from "../words.js";

export const title = "People";

export function load(params) {
  const { after, limit } = new Paging(params);
  return request("GET", "people", { search: params.get("search"), after, limit });
}

export const accessBadge = (person) => (person.active ? badge("good", "Active") : badge("bad", "Deactivated"));

export function draw({ content, total }, params) {
  const search = params.get("search") ?? "";
  const oninput = ({ target }) => setParams({ search: target.value });
  const list = (rows) => table(rows, {
    Person: personLink,
    Access: accessBadge,
    Groups: (person) => person.groups.join(", "),
    "Newest photo": (person) => (person.newest_photo_on ? day(person.newest_photo_on) : "No date"),
  }, search ? "Nobody matches." : "Nobody is enrolled yet.", (person) => person.person_id);
  return [
    heading(title, "", isOperator() && h("a", { class: "button primary", href: href("add") }, "Add a person")),
    section("",
      field("Search by id or name", { id: "search", type: "search", maxlength: 250, value: search, oninput }),
      new Paging(params).show(content, total, (person) => person.person_id, list)),
  ];
}

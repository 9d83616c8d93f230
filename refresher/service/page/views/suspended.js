// Photos that are out of use, and wait to be deleted.

import { outcome } from "../actions.js";
import { request } from "../api.js";
import { Paging } from "../paging.js";
import { app } from "../state.js";
import { settlingButtons } from "../suspensions.js";
import { heading, personLink, row, section, table } from "../widgets.js";
import { capital, day, reason } from "../words.js";

export const title = "Suspended";

export function load(params) {
  const { after, limit } = new Paging(params);
  return request("GET", "suspended", { after, limit });
}

/** A settled row keeps its place, so that the next does not slide under the pointer. */
function actions(each) {
  const { local } = app.visit;
  const place = `photo-${each.photo.id}`;
  return [row(!local[place] && settlingButtons(place, each, each.photo, () => (local[place] = true))), outcome(place)];
}

export function draw({ content, total }, params) {
  const list = (rows) => table(rows, {
    Person: personLink,
    Photo: ({ photo }) => capital(photo.kind === "held" ? "capture" : photo.kind),
    Why: ({ photo }) => reason(photo.suspended),
    "Kept until": ({ photo }) => day(photo.kept_until),
    Settle: actions,
  }, "No photo is suspended.", ({ photo }) => photo.id);
  return [
    heading("Suspended photos", "They match nobody. Each comes back if its cause passes, and is otherwise deleted after a week. Open a person to see theirs."),
    section("", new Paging(params).show(content, total, ({ photo }) => photo.id, list)),
  ];
}

// Who should be asked for a new photo, most urgent first.

import { get } from "../api.js";
import { Paging } from "../paging.js";
import { heading, personLink, section, table } from "../widgets.js";
import { count, reason, remedy } from "../words.js";

export const title = "New photos";

export function load(params) {
  const { skipped, limit } = new Paging(params);
  return get("status", { skip: skipped, top: limit });
}

export function draw(status, params) {
  const paging = new Paging(params);
  const list = (rows) => table(rows, {
    Person: personLink,
    Why: (need) => reason(need.reason),
    "Photo's age": (need) => need.photo_years !== null && count(need.photo_years, "year"),
    "What to do": (need) => remedy(need.reason),
  }, "Nobody needs a new photo.", (need) => need.person_id);
  return [
    heading(title, "The people who most need one come first."),
    section("", paging.show(status.needs_photo, status.needs_photo_total, () => paging.skipped + paging.size, list)),
  ];
}

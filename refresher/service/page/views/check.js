// What would a door say to this photo?

import { form } from "../actions.js";
import { post } from "../api.js";
import { h } from "../dom.js";
import { chosenPhoto, picker } from "../picker.js";
import { app } from "../state.js";
import { field, heading, personLink, section, table } from "../widgets.js";
import { named, reason, score, sentence } from "../words.js";

export const title = "Check a photo";
export const load = () => null;

async function check({ person_id, group }) {
  const { local } = app.visit;
  local.answer = null;
  const answer = await post(person_id ? "verify" : "identify", { person_id, group }, { body: chosenPhoto().blob });
  local.answer = answer;
  const scores = answer.score === null ? "" : ` The score is ${score(answer.score)}, and ${score(answer.threshold)} is needed.`;
  if (answer.match ?? answer.person_id) return `A door would let in ${named(answer)}.${scores}`;
  const why = [answer.detail, answer.hint && reason(answer.hint)].filter(Boolean).map(sentence).join(" ");
  return { tone: "warn", text: `A door would stay shut.${scores} ${why}` };
}

export function draw() {
  const candidates = app.visit.local.answer?.candidates ?? [];
  return [
    heading(title, "The photo is not stored, and this is not recorded as an attempt."),
    section("", form("check", "Check", check,
      picker(),
      h("div", { class: "fields" },
        field("Against this id", { name: "person_id", maxlength: 254 }, "or leave empty to search"),
        field("At a door of this group", { name: "group", maxlength: 200 }, "optional")))),
    candidates.length > 0 && section("Nearest people", table(candidates, { Person: personLink, Score: (each) => score(each.score) })),
  ];
}

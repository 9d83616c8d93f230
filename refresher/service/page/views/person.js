// One person: their access, photos, attempts and history.

import { ask, button, form, outcome, withHostsPart } from "../actions.js";
import { get, post, remove } from "../api.js";
import { h } from "../dom.js";
import { enroll } from "../enrolling.js";
import { comparison, dropPhotos, figure } from "../photos.js";
import { picker } from "../picker.js";
import { reload } from "../router.js";
import { isConfigured, isOperator } from "../state.js";
import { settlingButtons } from "../suspensions.js";
import { columns, facts, faint, field, heading, link, notice, row, section } from "../widgets.js";
import { capital, count, day, named, number, reason, remedy, sentence, when } from "../words.js";
import { attemptTable } from "./doors.js";
import { eventTable } from "./history.js";
import { accessBadge } from "./people.js";

const RECENT = 5;
const isLearned = (photo) => ["learned", "provisional"].includes(photo.kind);
const KINDS = { original: "Enrolled", learned: "Learned", provisional: "Provisional", aged: "Aged", held: "Captured" };

export const title = "Person";

export async function load(params) {
  const query = { person_id: params.get("id") };
  const unlessAbsent = (error) => (error.status === 404 ? null : Promise.reject(error));
  const [person, doors, refusals, history] = await Promise.all([
    get("person", query).catch(unlessAbsent),
    get("doors", { ...query, limit: RECENT }).catch(unlessAbsent),
    get("refusals", query),
    isOperator() && get("history", { ...query, looks: false, limit: RECENT }),
  ]);
  return { ...query, person, doors, refusals, history };
}

/** The view is loaded again even after a refusal, which usually means that it was out of date. */
const change = (call) => call.finally(reload);

async function deactivate(person) {
  await ask(`Deactivate ${named(person)}?`, ["Every door stops letting them in at once. Their photos are kept."], "Deactivate", "danger");
  await change(post("person/deactivate", { person_id: person.person_id }));
  return withHostsPart(`Deactivated ${named(person)}.`);
}

async function activate(person) {
  await ask(`Activate ${named(person)}?`, ["Their face opens doors again at once."], "Activate");
  await change(post("person/activate", { person_id: person.person_id, enrolled_only: true }));
  return withHostsPart(`Activated ${named(person)}.`);
}

async function forget({ person_id }) {
  const person = await get("person", { person_id });
  const learned = [...person.photos, ...person.suspended].filter(isLearned);
  const waiting = person.held_captures ? ` and ${count(person.held_captures, "capture")} waiting for review` : "";
  const doomed = count(learned.length, "learned photo") + waiting;
  await ask(`Undo all learning for ${named(person)}?`, [
    `This deletes ${doomed}, for good. Their enrolled photos stay, and learning starts again with their next captures.`,
  ], "Undo learning", "danger");
  await change(post("person/forget", { person_id }));
  return withHostsPart(`Deleted ${doomed}. Learning starts again from now.`);
}

async function erase(person) {
  await ask(`Erase ${named(person)}?`, [
    "Every photo, vector and door record of theirs is deleted. This cannot be undone.",
    isConfigured("source") && "Their row in the source is left as it is, and is not enrolled again unless you allow it.",
  ], "Erase for good", "danger");
  const host = await change(remove("person", { person_id: person.person_id }));
  dropPhotos();
  return withHostsPart(`Erased ${named(person)} from refresher.`, host?.refused);
}

async function allow(person) {
  await ask(`Allow the id ${named(person)} again?`, [
    "It can then be enrolled again. If the source lists it, the next sync enrolls that row's photo, and that face opens doors.",
  ], "Allow it", "danger");
  await change(post("person/activate", { person_id: person.person_id }));
  return "The id may be enrolled again.";
}

async function download({ person_id }) {
  const url = URL.createObjectURL(await get("person/export", { person_id }));
  Object.assign(document.createElement("a"), { href: url, download: "person.zip" }).click();
  URL.revokeObjectURL(url);
  return "Saved as person.zip. It holds biometric data.";
}

async function merge(person, { new_id }) {
  const heir = await get("person", { person_id: new_id });
  await ask(`Move ${named(person)} to the badge ${named(heir)}?`, [
    "If the faces match, the learned photos go to the new id, and this id is deactivated.",
  ], "Move them");
  const { moved } = await change(post("merge", { old_id: person.person_id, new_id }));
  return withHostsPart(`Moved ${count(moved, "learned photo")} to ${named(heir)}, and deactivated this id.`);
}

function accessButtons(person, data) {
  const act = (label, work, kind) => button("access", label, () => work(person ?? data), { kind });
  if (!person) return data.refusals[0]?.reason === "erased" && act("Allow this id again", allow);
  const hasLearning = person.held_captures > 0 || person.photos.some(isLearned);
  return [
    person.active ? act("Deactivate", deactivate) : act("Activate", activate, "primary"),
    hasLearning && act("Undo learning", forget),
    act("Download their data", download),
    act("Erase", erase, "danger"),
  ];
}

function refusalNotice({ reason: why, detail }) {
  if (why === "erased") return notice("info", h("b", {}, "Erased. "), "Nothing is held under this id, and it opens no door.");
  return notice("warn", h("b", {}, `Their row in the source is refused: ${reason(why).toLowerCase()}. `),
    `${sentence(detail)} ${remedy(why)} The next sync after the row changes tries again.`);
}

const summary = (person) => facts({
  Id: h("bdi", {}, person.person_id),
  Access: [accessBadge(person), person.left_source_at && ` Inactive in the source, or gone from it, since ${when(person.left_source_at)}.`],
  Groups: person.groups.join(", "),
  Born: person.born_on && day(person.born_on),
  Consent: !person.consent ? "Withdrawn: no door lets them in"
    : !person.refresh_consent && "Withdrawn for refreshing: nothing is aged or learned",
  "Enrolled by": person.enrolled_by === "source" ? "The source" : "An operator",
  Waiting: person.held_captures > 0 && isOperator() && link(count(person.held_captures, "held capture"), "held"),
});

function photoFigure(photo, person, ...extra) {
  const origin = [...person.photos, ...person.suspended].find((each) => each.id === photo.aged_from);
  const dated = (each) => (each.taken_on ? day(each.taken_on) : "no date");
  const text = photo.kind === "aged"
    ? `By ${photo.years} years${origin ? `, from the ${KINDS[origin.kind].toLowerCase()} photo (${dated(origin)})` : ""}`
    : capital(dated(photo));
  return figure(photo.id, `${KINDS[photo.kind]} photo`, [
    h("b", {}, KINDS[photo.kind]), ` ${text}`,
    photo.kind === "provisional" && h("div", {}, "Opens doors only with their badge or PIN"),
    photo.unfit && h("div", { class: "alarm" }, `Matches nobody: ${reason(photo.unfit).toLowerCase()}`),
    extra,
  ], photo);
}

function photoSections(person) {
  const aged = person.photos.find((photo) => photo.kind === "aged");
  const suspended = (photo) => photoFigure(photo, person,
    h("div", {}, `${reason(photo.suspended)}. Kept until ${day(photo.kept_until)}.`),
    isOperator() && row(settlingButtons("suspended", person, photo, reload)));
  return [
    section("Photos", h("div", { class: "album" },
      aged && comparison(aged),
      h("div", { class: "photos" }, person.photos.map((photo) => photoFigure(photo, person)),
        !person.photos.length && faint("No photo of theirs is in use, so no door lets them in.")))),
    h("section", { hidden: !person.suspended.length }, h("h2", {}, "Suspended photos"),
      h("div", { class: "photos" }, person.suspended.map(suspended))),
    outcome("suspended"),
  ];
}

function forms(person) {
  const addPhoto = ({ taken_on }) => change(enroll({ person_id: person.person_id, taken_on }));
  return columns(
    section("Add a photo", form("photo", "Add the photo", addPhoto,
      picker(), field("Taken on", { name: "taken_on", type: "date" }, "optional"))),
    isOperator() && section("Replacement badge", form("merge", "Move to that badge", (fields) => merge(person, fields),
      faint("Enroll the new badge first. Their learned photos then move to it."),
      field("New id", { name: "new_id", required: true, maxlength: 254 }))));
}

export function draw(data) {
  const { person_id, person, doors, refusals, history } = data;
  const all = (total, view) => total > RECENT && h("p", {}, link(`See all ${number(total)}`, view, { person: person_id }));
  return [
    heading(h("bdi", {}, person?.name ?? person_id)),
    h("div", {}, refusals.map(refusalNotice)),
    section("",
      person ? summary(person) : h("p", {}, "Nobody is enrolled with this id."),
      isOperator() && row(accessButtons(person, data)),
      outcome("access")),
    h("div", {}, person && photoSections(person)),
    doors && section("At the doors", attemptTable(doors.attempts), all(doors.total, "doors")),
    history && section("History", eventTable(history.events, { ofOnePerson: true }), all(history.total, "history")),
    person?.active && forms(person),
    !person?.active && outcome("merge"),
  ];
}

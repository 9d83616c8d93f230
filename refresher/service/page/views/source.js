// The site's own database: following it, settling what looked like a fault in it, and writing back.

import { ask, button, outcome, withHostsPart } from "../actions.js";
import { get, post, request } from "../api.js";
import { h } from "../dom.js";
import { listen } from "../live.js";
import { Paging } from "../paging.js";
import { reload } from "../router.js";
import { app, isConfigured, problems } from "../state.js";
import { columns, facts, faint, heading, personLink, row, section, table } from "../widgets.js";
import { count, number, people, reason, remedy, sentence, when } from "../words.js";
import { problemNotice, problemsFor } from "./health.js";

const ALARMS = ["removals", "deactivations", "consent"];
const SAMPLE_SECONDS = 600;
const alarms = () => problems().filter(({ name }) => ALARMS.includes(name));
const removalPaging = (params) => new Paging(params, { size: 10, name: "removals-page" });

export const title = "Source";
export const watched = () => app.pulse?.problems;

export async function load(params) {
  const { after, limit } = removalPaging(params);
  const [removals, refusals] = await Promise.all([request("GET", "removals", { after, limit }), get("refusals")]);
  return { removals, refusals };
}

async function sync(query) {
  const report = await post("sync", query).finally(reload);
  return withHostsPart(`${count(report.enrolled, "photo")} enrolled, ${number(report.rejected.length)} refused. `
    + `${people(report.deactivated)} deactivated, ${number(report.reactivated)} back, ${number(report.erased)} erased.`);
}

async function sample() {
  const found = await get("sync/preview", {}, { seconds: SAMPLE_SECONDS });
  return `The source has ${people(found.people)} who are active. Of ${number(found.sampled)} tried, `
    + `${count(found.rejected.length, "row")} would be refused. A sync would deactivate ${number(found.deactivated)} `
    + `and hold ${count(found.held_removals, "removal")}. Nothing was stored.`;
}

async function accept(held) {
  const agreedTo = JSON.stringify(alarms());
  await ask("Accept these changes in the source?", [
    held > 0 && `${people(held)} who vanished from it will be deactivated, and erased when their grace period ends.`,
    alarms().some(({ name }) => name === "deactivations") && "Those who turned inactive stay shut out.",
    "The photos that were suspended for lack of consent are deleted now, for good.",
  ], "Accept", "danger");
  await listen();
  if (JSON.stringify(alarms()) !== agreedTo) throw new Error("nothing was accepted, because the source changed while you were deciding; look again");
  return sync({ accept: true });
}

async function learn() {
  const { learned, held, rejected } = await post("learn");
  return `New captures: ${number(learned)} learned, ${number(held.length)} held, ${number(rejected.length)} rejected.`;
}

async function writeBack() {
  const { written, removed, refused } = await post("write-back");
  const text = `${count(written, "vector")} written, ${number(removed)} taken back.`;
  return refused ? { tone: "bad", text: `${text} Refused: ${refused}.` } : text;
}

function toSettle({ content, total }, params) {
  const list = (rows) => table(rows, { "Still let in": personLink, Groups: (person) => person.groups.join(", ") });
  return section("Changes to confirm",
    alarms().length > 0 ? faint("If this is a fault in the source, mend it there, and it clears by itself.")
      : h("p", { class: "empty" }, "No removals are held."),
    total > 0 && removalPaging(params).show(content, total, (person) => person.person_id, list),
    row(alarms().length > 0 && button("accept", "Accept the changes", () => accept(total), { kind: "danger" }), outcome("accept")));
}

const job = (name, text, label, work) => (isConfigured(name)
  ? [faint(text), row(button(name, label, work), outcome(name))]
  : faint("This is not set up. It needs a ", h("code", {}, `[${name}]`), " section in the settings."));

export function draw({ removals, refusals }, params) {
  const hasSource = isConfigured("source");
  const refused = (rows) => table(rows, {
    Person: personLink,
    Why: (each) => [h("b", {}, reason(each.reason)), h("div", { class: "faint" }, each.reason !== "erased" && sentence(each.detail))],
    "What to do": (each) => remedy(each.reason),
  }, "Every row can be used.");
  return [
    heading(title, "Your own system's database."),
    h("div", {}, problemsFor("source").map((problem) => problemNotice(problem, { linked: false }))),
    hasSource && toSettle(removals, params),
    section("People", hasSource ? [
      facts({ "Last sync": app.pulse?.last_sync_at ? when(app.pulse.last_sync_at) : "Never" }),
      row(
        button("sync", "Sync now", () => sync({})),
        button("sync", "Read every photo again", () => sync({ full: true })),
        button("sync", "Try a sample", sample)),
      outcome("sync"),
    ] : job("source")),
    hasSource && section("Refused rows", new Paging(params, { size: 10 }).showPartOf(refusals, refused)),
    columns(
      section("Captures", job("captures", "The daemon reads new ones at each poll.", "Read them now", learn)),
      section("Write-back", job("write_back", "The host's vectors follow each change.", "Write back now", writeBack))),
  ];
}

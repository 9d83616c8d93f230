// Who is being locked out, where and why.

import { get } from "../api.js";
import { missChart } from "../chart.js";
import { h } from "../dom.js";
import { Paging } from "../paging.js";
import { setParams } from "../router.js";
import { app } from "../state.js";
import { badge, choice, columns, faint, heading, link, personLink, section, table, tiles } from "../widgets.js";
import { number, percent, reason, score, when } from "../words.js";

const PERIODS = [["7d", "The last 7 days"], ["30d", "The last 30 days"], ["all", "All that is kept"]];
const CAUSES_SHOWN = 3;
const period = (params) => params.get("period") ?? "30d";

export const title = "Lock-outs";

export function load(params) {
  return get("doors", { person_id: params.get("person"), since: period(params) === "all" ? null : period(params) });
}

export const attemptTable = (attempts, { withPeople } = {}) => table(attempts, {
  When: (each) => when(each.at),
  Door: (each) => each.door,
  Person: withPeople && ((each) => (each.person_id ? personLink(each) : "Unknown")),
  Result: (each) => badge(each.match ? "good" : "bad", reason(each.outcome)),
  Score: (each) => each.score !== null && `${score(each.score)}, needing ${score(each.threshold)}`,
}, "No attempts are recorded.");

function details(report, params) {
  const paged = (name, items, draw) => new Paging(params, { size: 10, name: `${name}-page` }).showPartOf(items, draw);
  const cutShort = (items, total) => total > items.length && faint(`These are the first ${number(items.length)} of ${number(total)}.`);
  const causes = (door) => Object.entries(door.causes).slice(0, CAUSES_SHOWN)
    .map(([cause, misses]) => `${reason(cause)} (${number(misses)})`).join(", ");
  return [
    section("Misses each day", missChart(report.days)),
    columns(
      section("Keep failing", paged("failing", report.failing, (rows) => table(rows, {
        Person: personLink,
        Missed: (each) => `${each.misses} of their last ${each.attempts}`,
      }, "Nobody keeps failing.")), cutShort(report.failing, report.failing_total)),
      section("Sliding towards the threshold", paged("sliding", report.sliding, (rows) => table(rows, {
        Person: personLink,
        Margin: (each) => `${score(each.margin)}, usually ${score(each.usual_margin)}`,
      }, "Nobody is sliding.")), cutShort(report.sliding, report.sliding_total))),
    section("Doors, worst first", paged("doors", report.doors, (rows) => table(rows, {
      Door: (door) => door.door,
      Missed: (door) => `${number(door.misses)} of ${number(door.attempts)} (${percent(door.misses, door.attempts)})`,
      "Commonest causes": causes,
    }))),
    section("Badges tried by other faces", paged("badges", report.other_faces, (rows) => table(rows, {
      Badge: personLink,
      Attempts: (each) => number(each.attempts),
      Last: (each) => when(each.last_at),
    }, "None has been."))),
    section("Latest attempts", paged("attempts", report.attempts, (rows) => attemptTable(rows, { withPeople: true })),
      cutShort(report.attempts, report.total)),
  ];
}

export function draw(report, params) {
  const person_id = params.get("person");
  const onchange = ({ target }) => setParams({ period: target.value });
  const whyEmpty = app.session.door_log_days
    ? "No attempts in this period. Those made with a door's token appear here."
    : "The door log is switched off, by the door_log_days setting.";
  return [
    heading(title, person_id && ["Only ", personLink({ person_id }), ". ", link("Show everyone", "doors")],
      choice("Period", PERIODS, { id: "period", value: period(params), onchange })),
    tiles(
      [number(report.total), "attempts"],
      [number(report.misses), `missed (${percent(report.misses, report.total)})`],
      [number(report.only_learned), "let in only by a learned photo"],
      [number(report.only_aged), "let in only by an aged photo"]),
    report.total ? details(report, params) : section("", h("p", { class: "empty" }, whyEmpty)),
  ];
}

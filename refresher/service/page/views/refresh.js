// Age whoever is due, and choose which generation serves.

import { ask, button, outcome, withHostsPart } from "../actions.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { isRunning, listen } from "../live.js";
import { Paging } from "../paging.js";
import { reload, setParams } from "../router.js";
import { app, isConfigured } from "../state.js";
import { badge, choice, facts, faint, heading, link, notice, personLink, row, section, table } from "../widgets.js";
import { actor, count, number, people, prose, reason, remedy, sentence, when } from "../words.js";

const MOST_YEARS = 60;
const YEARS = [
  ["auto", "The age of each photo"],
  ...Array.from({ length: MOST_YEARS }, (_, place) => [String(place + 1), count(place + 1, "year")]),
];

export const title = "Refresh";
export const watched = () => [app.pulse?.generation, app.pulse?.run?.state];

const chosen = (params) => ({
  years: params.get("years") ?? String(app.session.years),
  method: params.get("method") ?? app.session.method ?? "",
});

export async function load(params) {
  const choices = chosen(params);
  const [generations, preview] = await Promise.all([get("generations"), get("run/preview", choices)]);
  return { generations, preview, choices };
}

export function nextRun({ paused, next_run_at }) {
  if (paused) return "Paused by a rollback";
  if (!next_run_at) return "Not scheduled";
  return new Date(next_run_at) < new Date() ? `Due since ${when(next_run_at)}` : when(next_run_at);
}

export function latestRun(run) {
  if (!run) return "None yet";
  const started = `${actor(run.started_by)} started it on ${when(run.started_at)}`;
  if (app.silence && !run.ended_at) return `Unknown while the daemon is silent; ${started}.`;
  const progress = run.total ? `${number(run.done)} of ${number(run.total)}` : "starting";
  const bar = h("progress", { key: Boolean(run.total), "aria-label": "Progress", ...(run.total && { max: run.total, value: run.done }) });
  const choices = { years: run.years, method: run.method in app.session.methods ? run.method : "" };
  const ended = run.ended_at && when(run.ended_at);
  return {
    syncing: () => [bar, `Reading the source: ${progress}; ${started}.`],
    aging: () => [bar, `Aging: ${progress}; ${started}.`],
    finished: () => [
      `Finished on ${ended}: ${number(run.aged)} aged, ${number(run.unchanged)} unchanged, `,
      run.skipped ? link(`${number(run.skipped)} skipped`, "refresh", choices) : "0 skipped", ".",
    ],
    paused: () => `Left out on ${ended}, because of a rollback.`,
    stopped: () => `Stopped on ${ended}. ${sentence(run.cause)}`,
    failed: () => prose(`Failed on ${ended}. ${sentence(run.cause)}`),
    interrupted: () => `Interrupted; ${started}. The next refresh carries on from where it stopped.`,
  }[run.state]();
}

async function start(choices) {
  const [preview] = await Promise.all([get("run/preview", choices), listen()]);
  const { paused, generation } = app.pulse;
  const serving = generation ? `generation ${generation}` : "real photos only";
  const publishes = preview.aged + preview.retired > 0;
  await ask(`Age ${people(preview.aged)} now?`, [
    isConfigured("source") && "The source is read first, which may add to them.",
    publishes ? `A new generation will replace ${serving}. Doors are answered throughout.` : "Nobody is due, so no generation will be published.",
    paused && "This also ends the rollback's pause. To keep what you rolled back to, choose Resume instead.",
  ], "Refresh now", paused ? "danger" : "primary");
  await post("run", choices);
}

async function resume() {
  await post("resume");
  await listen();
  const next = app.pulse.next_run_at ? ` The next is on ${when(app.pulse.next_run_at)}, and ages whoever is due then.` : "";
  return `Scheduled refreshes are resumed. Nothing else has changed.${next}`;
}

async function serve(generation) {
  const what = generation ? `generation ${generation}` : "real photos only";
  await ask(`Serve ${what}?`, [
    "Only the aged photos change. Any refresh under way is stopped, and scheduled ones pause until you resume them.",
  ], "Roll back");
  await post("rollback", { generation }).finally(reload);
  return withHostsPart(`Now serving ${what}. Scheduled refreshes are paused.`);
}

function planner({ preview, choices }, params) {
  const current = chosen(params);
  const isCurrent = JSON.stringify(choices) === JSON.stringify(current);
  const methods = Object.entries(app.session.methods).map(([name, summary]) => [name, `${name}: ${summary}`]);
  const picked = (name) => ({ id: name, value: current[name], onchange: ({ target }) => setParams({ [name]: target.value }) });
  const retired = preview.retired ? `, ${number(preview.retired)} would lose their aged photo` : "";
  return section("Refresh now",
    h("div", { class: "fields" },
      choice("Age by", YEARS, picked("years")),
      choice("Method", app.session.method ? methods : [["", "The site's own model"], ...methods], picked("method"))),
    h("p", { role: "status" }, h("b", {}, "Preview: "), isCurrent
      ? `${people(preview.aged)} would be aged, ${number(preview.unchanged)} unchanged${retired} and ${number(preview.skipped.length)} skipped.`
      : "counting…"),
    row(button("start", "Refresh now", () => start(current), { kind: "primary", disabled: isRunning() }), outcome("start")));
}

function skipped({ preview }, params) {
  const byReason = Object.groupBy(preview.skipped, (skip) => skip.reason);
  const list = (rows) => table(rows, { Person: personLink, Why: (skip) => reason(skip.reason), "What to do": (skip) => remedy(skip.reason) });
  return preview.skipped.length > 0 && section("Skipped with these choices",
    faint(Object.entries(byReason).map(([why, skips]) => `${reason(why)}: ${number(skips.length)}.`).join(" ")),
    new Paging(params, { size: 10 }).showPartOf(preview.skipped, list));
}

export function draw(data, params) {
  const { pulse } = app;
  return [
    heading(title, "A refresh ages each person's newest real photo, and publishes the results as one generation."),
    section("",
      pulse && facts({ Latest: latestRun(pulse.run), Next: nextRun(pulse) }),
      pulse?.paused && notice("warn", "A rollback has paused scheduled refreshes. Resuming publishes nothing now."),
      row(pulse?.paused && button("resume", "Resume", resume, { kind: "primary" }), outcome("resume"))),
    planner(data, params),
    skipped(data, params),
    section("Generations",
      table(data.generations, {
        Generation: (each) => each.id,
        Published: (each) => when(each.published_at),
        "Aged photos": (each) => number(each.aged),
        "Aged by": (each) => `${Object.fromEntries(YEARS)[each.years] ?? each.years}, with ${each.method.replace(/-\w+$/, "")}`,
        State: (each) => (each.serving ? badge("good", "Serving")
          : button("serve", "Serve", () => serve(each.id), { description: `Serve generation ${each.id}` })),
      }, "Nothing has been published yet.", (each) => each.id),
      row(data.generations.some((each) => each.serving) && button("serve", "Serve real photos only", () => serve(0)), outcome("serve"))),
  ];
}

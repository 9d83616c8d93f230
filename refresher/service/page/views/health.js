// Is anything wrong, and what is waiting to be done?

import { get } from "../api.js";
import { h } from "../dom.js";
import { Paging } from "../paging.js";
import { app, isConfigured, problems } from "../state.js";
import { columns, facts, heading, link, notice, personLink, section, table, tiles } from "../widgets.js";
import { capital, number, prose, score, sentence, when } from "../words.js";
import { latestRun, nextRun } from "./refresh.js";

const RELOAD_MS = 30_000;
// Each problem's plain name, and the view where it is dealt with.
const PROBLEMS = {
  calibration: ["Calibrating the thresholds"],
  captures: ["Learning from the doors", "source"],
  consent: ["Many lost their consent", "source"],
  deactivations: ["Many turned inactive", "source"],
  door_log: ["The door log"],
  duplicate_face: ["Two ids have one face", "source"],
  no_photo: ["Photos gone from the source", "source"],
  photo_root: ["The photo folder", "source"],
  refresh: ["Refreshing", "refresh"],
  removals: ["Removals are held", "source"],
  restore: ["A backup was restored"],
  sync: ["Following the source", "source"],
  sync_arrivals: ["Enrolling newcomers", "source"],
  sync_photos: ["Reading the source's photos", "source"],
  write_back: ["Write-back", "source"],
};

export const title = "Health";
export const load = () => get("status", { top: 0 });
export const watched = () => [app.pulse?.problems, app.pulse?.generation, Math.floor(Date.now() / RELOAD_MS)];

export function problemNotice({ name, cause }, { linked = true } = {}) {
  const [label = capital(name), view] = PROBLEMS[name] ?? [];
  return notice("bad", h("b", {}, `${label}. `), prose(sentence(cause)), " ", linked && view && link("Deal with it", view));
}

export const problemsFor = (view) => problems().filter(({ name }) => PROBLEMS[name]?.[1] === view);

function verdict(status) {
  if (app.silence) return notice("warn", h("b", {}, "Unknown. "), "Nothing can be said until the daemon answers.");
  const found = [
    ...problems().map((problem) => problemNotice(problem)),
    app.pulse.paused && notice("warn", "A rollback has paused scheduled refreshes. ", link("Resume them", "refresh")),
    ["failed", "interrupted"].includes(app.pulse.run?.state) && notice("warn", "The last refresh did not finish. ", link("See why", "refresh")),
    !status.people && notice("info", "Nobody can be let in yet. ", link("Add a person", "add")),
  ].filter(Boolean);
  return found.length ? found : notice("good", h("b", {}, "All is well. "), "No job is failing, and none is late.");
}

function photoAges(status) {
  const bands = Object.entries(status.people_by_photo_age);
  const most = Math.max(1, ...bands.map(([, people]) => people));
  return h("dl", { class: "meters" }, bands.map(([band, people]) => h("div", {},
    h("dt", {}, capital(band)),
    h("dd", {}, h("span", {}, h("i", { style: { width: `${(100 * people) / most}%` } })), number(people)))));
}

export function draw(status, params) {
  const { templates, thresholds, duplicates } = status;
  const pulse = app.pulse ?? status;
  const suspended = Object.values(status.suspended).reduce((a, b) => a + b, 0);
  return [
    heading(title),
    h("div", { role: "status", class: "verdict" }, verdict(status)),
    thresholds?.outgrown && notice("warn", "Searching this many people, these face models will miss many. Use groups, a stronger pack, or a badge with verify."),
    tiles(
      [number(status.people), "active people", "people"],
      [number(pulse.held_captures), "captures to review", "held"],
      [number(status.needs_photo_total), "need a new photo", "needs"],
      [number(suspended), "suspended photos", "suspended"]),
    columns(
      section("Jobs", facts({
        "Latest refresh": latestRun(pulse.run),
        "Next refresh": nextRun(pulse),
        "Last sync": isConfigured("source") ? (pulse.last_sync_at ? when(pulse.last_sync_at) : "Never") : "There is no source",
      })),
      section("Age of each person's newest real photo", photoAges(status))),
    section("Gallery", facts({
      Photos: `${number(templates.original)} enrolled, ${number(templates.learned)} learned, ${number(templates.aged)} aged`,
      Deactivated: number(status.inactive),
      Generation: String(pulse.generation ?? "None: real photos only"),
      Thresholds: thresholds && `${score(thresholds.identify)} to identify, ${score(thresholds.verify)} to verify`,
      "Face models": `${status.pack.split(/[\\/]/).at(-1)}, on ${status.engine}`,
    })),
    duplicates.length > 0 && section("One face under two ids", new Paging(params, { size: 10 }).showPartOf(duplicates, (rows) => table(rows, {
      "One id": ([person_id]) => personLink({ person_id }),
      "The other": ([, person_id]) => personLink({ person_id }),
      Score: (pair) => score(pair[2]),
    }))),
  ];
}

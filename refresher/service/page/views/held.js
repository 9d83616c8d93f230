// Decide the captures that learning was unsure of. A card never moves once it is on show, so a
// click cannot land on someone whom the operator has not seen.

import { button, outcome } from "../actions.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { Paging } from "../paging.js";
import { figure, isOnShow } from "../photos.js";
import { reload } from "../router.js";
import { app } from "../state.js";
import { badge, faint, heading, personLink, row, section } from "../widgets.js";
import { count, named, reason, score, when } from "../words.js";

const paging = (params) => new Paging(params, { size: 10 });

export const title = "Held captures";
export const watched = () => app.pulse?.held_captures;

export async function load(params, previous = []) {
  const { after, limit, size } = paging(params);
  const waiting = await get("held", { after, limit });
  const kept = previous.slice(0, size).map((card) =>
    waiting.find((each) => each.id === card.id) ?? { ...card, isGone: true });
  return [...kept, ...waiting.filter((each) => each.id > (kept.at(-1)?.id ?? 0))];
}

async function decide(capture, decision) {
  const { local } = app.visit;
  try {
    await post(`held/${capture.id}/${decision}`);
  } catch (error) {
    if (error.status !== 404) throw error;
    await reload();
    throw new Error(`nothing was changed: this capture of ${named(capture)} has already been dealt with`);
  }
  local[capture.id] = decision !== "undo";
  if (decision === "undo") await reload();
  const done = { approve: "Approved", reject: "Rejected", undo: "Took back the decision on" }[decision];
  return `${done} the capture of ${named(capture)}.`;
}

function buttons(capture) {
  const place = `capture-${capture.id}`;
  const isDecided = app.visit.local[capture.id];
  const act = (label, options) => button(place, label, () => decide(capture, label.toLowerCase()), {
    description: `${label}: ${named(capture)}`, ...options,
  });
  const isSeen = isOnShow(capture.photo_id) && capture.original_photo_id && isOnShow(capture.original_photo_id);
  const isOver = isDecided || capture.isGone;
  return h("div", { class: "decision" },
    row(
      act("Approve", { kind: "primary", disabled: isOver || !isSeen }),
      act("Reject", { disabled: isOver }),
      isDecided && act("Undo")),
    outcome(place),
    capture.isGone && !isDecided && !app.visit.outcomes[place] && faint("Someone else has dealt with this one."));
}

function card(capture) {
  const { rival } = capture;
  return h("section", { key: capture.id, class: "capture" },
    h("div", { class: "photos" },
      figure(capture.photo_id, "The capture", [h("b", {}, "Captured"), ` ${when(capture.taken_at)}`]),
      figure(capture.original_photo_id, "Their enrolled photo", [h("b", {}, "Enrolled"), `Score ${score(capture.score)}`]),
      rival && figure(rival.photo_id, "The other person's photo", [h("b", {}, "Also fits "), personLink(rival), h("div", {}, `Score ${score(rival.score)}`)])),
    h("div", {},
      h("h2", {}, personLink(capture), " ", !capture.active && badge("bad", "Deactivated")),
      h("p", {}, `${reason(capture.reason)}. Confirmed by ${capture.confirmed_by}.`),
      buttons(capture)));
}

export function draw(cards, params) {
  const total = app.pulse?.held_captures ?? 0;
  const list = (shown) => h("div", {}, shown.map(card),
    !shown.length && section("", h("p", { class: "empty" }, total ? "No more are waiting after this point." : "No captures are waiting.")));
  return [
    heading(title, "Approve only if the capture shows the enrolled person. It will then open their doors."),
    paging(params).show(cards, total, (capture) => capture.id, list, `${count(total, "capture")} waiting`),
  ];
}

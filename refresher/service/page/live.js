// Ask the daemon how it is every few seconds, so that nothing on show goes stale unnoticed.

import { get } from "./api.js";
import { app, events, isOperator, redraw } from "./state.js";

const IDLE_MS = 3000;
const RUNNING_MS = 1000;
const ANSWER_SECONDS = 5;
let timer;
let latest = 0;

export const isRunning = () => Boolean(app.pulse?.run?.running);

export async function listen() {
  clearTimeout(timer);
  if (!app.session) return;
  const turn = ++latest;
  const wasSilent = app.silence;
  const patience = { seconds: ANSWER_SECONDS };
  // The daemon may have come back with other settings.
  const heard = await Promise.all([
    isOperator() ? get("pulse", {}, patience) : null,
    wasSilent || !isOperator() ? get("session", {}, patience) : app.session,
  ]).then(
    ([pulse, session]) => ({ pulse, session, heardAt: new Date(), silence: null }),
    (error) => ({ silence: error }),
  );
  if (turn !== latest || !app.session) return;
  Object.assign(app, heard);
  if (!app.silence) events.dispatchEvent(new Event(wasSilent ? "reconnected" : "heard"));
  redraw();
  timer = setTimeout(listen, isRunning() ? RUNNING_MS : IDLE_MS);
}

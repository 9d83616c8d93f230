// Give a photo to an id, asking first if it shows a different face from the one enrolled.

import { ask, withHostsPart } from "./actions.js";
import { get, post } from "./api.js";
import { choose, chosenPhoto } from "./picker.js";
import { app, isOperator } from "./state.js";
import { named } from "./words.js";

/** `send(replace)` is tried without replacing, and again with it if the operator agrees. */
export async function askingBeforeAnotherFace(person_id, send) {
  try {
    return await send(false);
  } catch (error) {
    if (error.reason !== "different_face") throw error;
    const holder = await get("person", { person_id });
    if (!isOperator()) throw new Error(`this photo does not show ${named(holder)}; only an operator can change the face under an id`);
    await ask(`This is not the face of ${named(holder)}. Replace it?`, [
      "The face enrolled now stops matching at once, and its photos are deleted after a week. The new face inherits no name, groups or learning.",
      holder.enrolled_by === "source" && "The source's photo comes back when their row is next read, so change it there too.",
      "If this is the same person and they have only changed, cancel and enroll the photo with the --same-person option.",
    ], "Replace the face", "danger");
    return send(true);
  }
}

export async function enroll(details) {
  const { local } = app.visit;
  const { blob, isNew } = chosenPhoto();
  const today = new Date().toLocaleDateString("sv"); // Sweden writes dates as ISO does.
  const query = { ...details, taken_on: details.taken_on || (isNew ? today : "") };
  const report = await askingBeforeAnotherFace(details.person_id,
    (replace) => post("people", { ...query, replace }, { body: blob }));
  choose(local, null);
  const unusable = report.warnings.find((warning) => warning.reason !== "no_date");
  if (unusable) throw Object.assign(new Error(unusable.detail), { reason: unusable.reason });
  if (!report.enrolled) return `${named(details)} has this photo already.`;
  const undated = report.warnings.length ? " It has no date, so scheduled refreshes may not age it." : "";
  return withHostsPart(`Enrolled the photo of ${named(details)}.${undated}`);
}

// What an operator can do with a suspended photo.

import { ask, button, withHostsPart } from "./actions.js";
import { post } from "./api.js";
import { askingBeforeAnotherFace } from "./enrolling.js";
import { named, when } from "./words.js";

export function settlingButtons(place, owner, photo, afterwards) {
  async function restore() {
    await askingBeforeAnotherFace(owner.person_id, (replace) => post(`suspended/${photo.id}/restore`, { replace }));
    await afterwards();
    return withHostsPart(`Restored the photo of ${named(owner)}.`);
  }
  async function discard() {
    await ask(`Delete this photo of ${named(owner)} now?`, [
      `This cannot be undone. Left alone, it is kept until ${when(photo.kept_until)}.`,
    ], "Delete the photo", "danger");
    await post(`suspended/${photo.id}/discard`);
    await afterwards();
    return `Deleted the photo of ${named(owner)}.`;
  }
  return [
    photo.kind === "original" && !photo.unfit && button(place, "Restore", restore),
    button(place, "Delete now", discard, { kind: "danger" }),
  ];
}

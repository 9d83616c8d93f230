// How the daemon's words, numbers and times are put to a person.

import { h } from "./dom.js";

const NEW_PHOTO = "Take a new photo.";
const BETTER_PHOTO = "Take a new photo of them alone, facing the camera, in good light.";
// Each reason's plain name, and then what to do about it.
const REASONS = {
  ambiguous: ["Two people fit equally", "Deactivate the spare id, if both are one person."],
  bad_date: ["Impossible date", "Correct the date."],
  bad_flag: ["Unreadable flag", "Make it true or false in the source."],
  bad_text: ["Unreadable name or group", "Correct it in the source."],
  blurred: ["Blurred"],
  covered: ["Face covered"],
  dark: ["Too dark"],
  different_face: ["A different face", "Check the id and the photo."],
  displaced: ["Made room for an approved capture"],
  drifted: ["Too unlike the enrolled photo"],
  duplicate_face: ["Has the face of another id", "Correct the photo in the source."],
  erased: ["Id was erased", "If it has a new holder, allow it to be enrolled again."],
  failing: ["Keeps failing at the doors", NEW_PHOTO],
  fits_other: ["Fits someone else slightly better"],
  identity_lost: ["The aged photo no longer looked like them", NEW_PHOTO],
  inactive: ["Deactivated"],
  low_quality: ["Photo too poor", BETTER_PHOTO],
  match: ["Let in"],
  minor: ["Photo taken before age 18", NEW_PHOTO],
  missing: ["Photo is missing", "Give their row a photo, or put the file back."],
  near_miss: ["Scored just under the threshold"],
  no_consent: ["No consent", "Consent is given in the source, or in a roster."],
  no_date: ["Photo has no date", "Give it a date, or take a new one."],
  no_face: ["No face found", BETTER_PHOTO],
  no_match: ["Not recognised"],
  no_photo: ["No usable photo", NEW_PHOTO],
  not_in_group: ["Not in the door's group"],
  old_photo: ["Old photo", NEW_PHOTO],
  only_aged: ["Let in by an aged photo"],
  only_learned: ["Let in by a learned photo"],
  other_face: ["Another face"],
  parent_withdrawn: ["Came from a capture that is no longer trusted"],
  placeholder: ["Placeholder picture", NEW_PHOTO],
  rejected: ["Rejected by an operator"],
  several_faces: ["Several faces", BETTER_PHOTO],
  sliding: ["Sliding towards the threshold", NEW_PHOTO],
  small: ["Too far away"],
  synthetic: ["Photo is an aged one", "Use the real photo."],
  too_close_to_other: ["The aged photo came too close to someone else", "Nothing: their real photo still matches."],
  too_large: ["Photo too large", "Save a smaller copy."],
  unreadable: ["Unreadable photo", "Save it again as a JPEG or a PNG."],
};

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? "" : ".");
export const reason = (word) => REASONS[word]?.[0] ?? capital(word.replaceAll("_", " "));
export const remedy = (word) => REASONS[word]?.[1] ?? "";
export const explain = (error) => `${sentence(error.message)} ${remedy(error.reason)}`.trim();

export const number = (value) => value.toLocaleString();
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const people = (value) => count(value, "person", "people");
export const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
export const score = (value) => value?.toFixed(2) ?? "";
export const day = (date) => new Date(date).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const actor = (name) => name.replace(/^token:/, "");

/** A person's name and id. The marks keep right-to-left text from reordering its sentence. */
export const named = ({ name, person_id }) =>
  (name ? `\u2068${name}\u2069 (\u2068${person_id}\u2069)` : `\u2068${person_id}\u2069`);

/** The daemon's messages put commands between backticks. */
export const prose = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));

// Choose a photo from a file or the camera. It is kept in the view's `local.photo`.

import { button, outcome } from "./actions.js";
import { h } from "./dom.js";
import { app, redraw } from "./state.js";
import { row } from "./widgets.js";

export function chosenPhoto() {
  const { photo } = app.visit.local;
  if (!photo) throw new Error("choose a photo first");
  return photo;
}

/** `local` is the view's own, because another may be on show by the time a photo is ready. */
export function choose(local, blob, name, isNew = false) {
  URL.revokeObjectURL(local.photo?.url);
  local.photo = blob && { blob, name, isNew, url: URL.createObjectURL(blob) };
  local.answer = null; // It was about the last photo.
  closeCamera(local);
  redraw();
}

function closeCamera(local) {
  local.camera?.getTracks().forEach((track) => track.stop());
  local.camera = null;
}

async function openCamera() {
  const { local, left } = app.visit;
  if (!navigator.mediaDevices) throw new Error("browsers give the camera only to pages served over HTTPS; choose a file");
  local.camera = await navigator.mediaDevices.getUserMedia({ video: { width: 1280 } }).catch((error) => {
    throw new Error(`the camera cannot be used: ${error.message}`);
  });
  left.signal.addEventListener("abort", () => closeCamera(local));
  if (left.signal.aborted) closeCamera(local);
}

async function takePhoto() {
  const { local } = app.visit;
  const video = document.querySelector("video");
  await video.play();
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  choose(local, await canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 }), "From the camera", true);
}

export function picker() {
  const { local } = app.visit;
  const { photo, camera } = local;
  const onchange = ({ target }) => {
    if (target.files.length) choose(local, target.files[0], target.files[0].name);
    target.value = "";
  };
  return h("div", { class: "picker" },
    h("div", { class: "frame" },
      camera ? h("video", { srcObject: camera, autoplay: true, playsinline: true, "aria-label": "The camera's view" })
        : photo ? h("img", { src: photo.url, alt: "The chosen photo" })
          : h("div", { class: "blank" }, "No photo chosen")),
    h("div", {},
      row(
        h("label", { class: "button" }, "Choose a file", h("input", { type: "file", class: "unseen", accept: "image/*,.heic", onchange })),
        camera ? button("camera", "Take the photo", takePhoto, { kind: "primary" }) : button("camera", "Use the camera", openCamera),
        camera && button("camera", "Close the camera", () => closeCamera(local))),
      h("p", { class: "faint" }, photo?.name),
      outcome("camera")));
}

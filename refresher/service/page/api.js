// The token is sent as a header and never kept in a cookie, so other sites cannot act with it.

import { events } from "./state.js";

const READ_SECONDS = 60;

export class ApiError extends Error {
  /** `reason` is the daemon's own word for a refusal, such as `different_face`. */
  constructor(message, status, reason) {
    super(message);
    Object.assign(this, { status, reason });
  }
}

export async function request(method, path, query = {}, { body, seconds = READ_SECONDS } = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const isRead = method === "GET";
  let response, content;
  try {
    response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, {
      method,
      body,
      headers: { Authorization: `Bearer ${sessionStorage.token}` },
      signal: isRead ? AbortSignal.timeout(1000 * seconds) : null,
    });
    const isJson = response.headers.get("content-type") === "application/json" && response.status !== 204;
    content = await (isJson ? response.json() : response.blob());
  } catch {
    throw new ApiError(`The daemon did not answer${isRead ? "" : ", so this may not have been done"}.`);
  }
  if (response.status === 401) events.dispatchEvent(new Event("unauthorised"));
  if (!response.ok) throw failure(response.status, content);
  return { content, total: Number(response.headers.get("x-total-count")) };
}

function failure(status, content) {
  const [rejection] = content.rejected ?? [];
  const [, reason, detail] = content.detail?.match(/^(?:([a-z_]+): )?(.*)/s) ?? [];
  const message = rejection?.detail ?? detail ?? `the daemon answered ${status}`;
  return new ApiError(message, status, rejection?.reason ?? reason);
}

export const get = async (...call) => (await request("GET", ...call)).content;
export const post = async (...call) => (await request("POST", ...call)).content;
export const remove = async (...call) => (await request("DELETE", ...call)).content;

// All that the page knows. Change it, and then call `redraw`.

export const app = {
  session: null, // Whose token this is, once the daemon has accepted it.
  signInError: null,
  pulse: null,
  heardAt: null,
  silence: null, // Why the daemon is not answering, while it is not.
  menuIsOpen: false,
  loading: false,
  visit: null, // The view on show: see `router.js`.
};

export const events = new EventTarget();
export const redraw = () => events.dispatchEvent(new Event("redraw"));
export const isOperator = () => app.session.role === "operator";
export const isConfigured = (section) => app.session.configured.includes(section);

/** The daemon's problems, each with a `name` and a `cause`. */
export const problems = () => (app.pulse?.problems ?? []).map((text) => {
  const [, name, cause] = text.match(/(.*?): (.*)/s);
  return { name, cause };
});

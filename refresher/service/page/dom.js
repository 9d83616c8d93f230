// Describe elements with `h`, and let `render` change only what differs, so that focus, scrolling
// and half-typed text survive a redraw. Text is always a text node, and never markup.

const drawn = new WeakMap();
const LIVE_PROPERTIES = ["value", "checked", "srcObject"];

/** A child may be a list. One that is false or missing keeps its place, but shows nothing. */
export function h(tag, properties, ...children) {
  const tidy = (child) => (child?.tag ? child : { text: child || child === 0 ? String(child) : "" });
  return { tag, properties: properties ?? {}, children: children.flat(Infinity).map(tidy) };
}

/** Children are told apart by their `key` property, or else by their place. */
export function render(parent, children) {
  const identity = (node, place) => `${node.tag}:${node.properties?.key ?? place}`;
  const existing = new Map([...parent.childNodes].map((element) => [drawn.get(element)?.id, element]));
  const ids = children.map(identity);
  const wanted = new Set(ids);
  for (const [id, element] of existing) if (!wanted.has(id)) element.remove();
  children.forEach((node, place) => {
    const element = existing.get(ids[place]) ?? (node.tag ? document.createElement(node.tag) : new Text());
    update(element, node, ids[place]);
    if (parent.childNodes[place] !== element) parent.insertBefore(element, parent.childNodes[place] ?? null);
  });
}

function update(element, node, id) {
  const before = drawn.get(element)?.properties ?? {};
  drawn.set(element, { id, properties: node.properties });
  if (!node.tag) {
    if (element.data !== node.text) element.data = node.text;
    return;
  }
  render(element, node.children);
  for (const name of Object.keys({ ...before, ...node.properties })) {
    if (name !== "key" && before[name] !== node.properties[name]) set(element, name, node.properties[name]);
  }
}

function set(element, name, value) {
  if (name === "style") Object.assign(element.style, value);
  else if (name.startsWith("on") || LIVE_PROPERTIES.includes(name)) element[name] = value ?? null;
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

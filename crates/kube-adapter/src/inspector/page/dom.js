// Builds and updates the page. Text only ever becomes a text node or an attribute's value, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Makes `shown` look like `wanted`. What is unchanged is left alone, so selection, focus and scrolling survive.
export function update(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE || shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((child, index) => (index < old.length ? update(old[index], child) : shown.append(child)));
  old.slice(fresh.length).forEach((child) => child.remove());
}

// A state is told by its sign as well as by its colour.
const SIGNS = { ready: "✓", waiting: "…", failed: "✗", off: "–", paused: "‖", terminating: "↓" };

export const sign = (state) => SIGNS[state] ?? "?";

// Builds elements. A string only ever becomes a text node or an attribute's value.

export const byId = (id) => document.getElementById(id);
export const html = (tag, ...rest) => fill(document.createElement(tag), ...rest);
export const svg = (tag, ...rest) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

const present = (value) => value !== false && value !== null && value !== undefined;

function fill(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

// Changes only what differs, so that a refresh takes away no focus, selection or half-made click.
export function show(parent, ...children) {
  morph(parent, html("div", {}, children));
}

function morph(parent, model) {
  const wanted = [...model.childNodes];
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) {
      parent.append(node);
    } else if (old.nodeName !== node.nodeName) {
      old.replaceWith(node);
    } else if (node.nodeType === Node.TEXT_NODE) {
      if (old.data !== node.data) old.data = node.data;
    } else if (!old.isEqualNode(node)) {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      morph(old, node);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

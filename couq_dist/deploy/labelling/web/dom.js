// Names and ids come from users' files, so they only ever become text and attributes, never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const text = (content, className = "") => element("span", { className }, content);
export const key = (name) => element("kbd", {}, name);
export const badge = (known) => known?.isNew && text("new", "badge");

// A name that can wrap after an underscore, or before a capital.
export const breakable = (name) =>
  name.split(/(?<=_)|(?<=\p{Ll})(?=\p{Lu})/u).flatMap((part) => [part, element("wbr")]);

export const button = (className, onclick, ...children) =>
  element("button", { type: "button", className, onclick }, ...children);

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const large = (image) => `${image}?large`;

export function tile({ id, image }, properties = {}) {
  const words = (reason) => element("div", { className: "tile" }, id, reason);
  if (!image) return words();
  const onerror = ({ target }) =>
    target.replaceWith(words(element("em", {}, "Deleted or unreadable")));
  return element("img", {
    className: "tile",
    alt: id,
    title: id,
    onerror,
    ...properties,
    src: image,
  });
}

export const strip = (samples) =>
  element("div", { className: "strip" }, ...samples.map((sample) => tile(sample)));

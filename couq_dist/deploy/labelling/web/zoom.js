// One picture over the whole window. A click on it magnifies the place under the pointer.

import { listen } from "./actions.js";
import { $, element, large, text } from "./dom.js";

const dialog = $("zoom");

export function zoom({ id, image }) {
  const picture = element("img", { src: large(image.split("?")[0]), alt: id });
  const frame = element("div", {}, picture);
  frame.onpointermove = ({ clientX, clientY }) => {
    const { x, y } = frame.getBoundingClientRect();
    picture.style.transformOrigin = `${clientX - x}px ${clientY - y}px`;
  };
  frame.onclick = () => frame.classList.toggle("magnified");
  dialog.replaceChildren(frame, text(`${id} · click to magnify · Esc closes`, "quiet clipped"));
  dialog.showModal();
}

dialog.onclick = ({ target, detail }) => void (target === dialog && detail < 2 && dialog.close());
dialog.onkeydown = (event) => {
  if (event.key !== " " || !dialog.open) return; // a closed dialog keeps the focus for a frame
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat) dialog.close();
};

listen("click", ({ target }) => {
  if (target.matches("img.tile:not(button *)")) zoom({ id: target.alt, image: target.src });
});

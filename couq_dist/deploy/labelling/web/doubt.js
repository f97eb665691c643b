// Asks what was meant by a new name that looks like a slip.

import { answer, hasSeen, justShown } from "./actions.js";
import { $, button, count, element, key, strip } from "./dom.js";
import { follow, store, subject } from "./store.js";

const MOST_SHOWN = 3;
const dialog = $("doubt");

export function resolveDoubt(name, { reason, similar, is_misspelling }, onAnswer) {
  const option = (label, meant, rows = subject()) =>
    button(
      "once",
      () => {
        if (!hasSeen()) return;
        dialog.close();
        onAnswer();
        answer(meant, { rows, confirmed: true });
      },
      label,
    );
  const rivals = similar.slice(0, MOST_SHOWN).map((other) => {
    const known = store.classes.get(other);
    const options = [option(`Use “${other}”`, other)];
    if (is_misspelling && known.isNew) {
      const label = `Rename it to “${name}” (${count(known.rows.length, "answer")})`;
      options.push(option(label, name, [...known.rows, ...subject()]));
    }
    return element("section", {}, strip(known.examples), element("div", {}, ...options));
  });
  const more = similar.length - rivals.length;
  const others = [
    !similar.length && option("Skip: I cannot tell", null),
    option(`Add “${name}” as a new class`, name),
    button("", () => dialog.close(), "Back", key("Esc")),
  ];
  dialog.replaceChildren(
    element("h2", { id: "doubt-title" }, `“${name}” ${reason}`),
    ...rivals,
    more ? element("p", { className: "quiet" }, `${more} more match. Go back to see them.`) : "",
    element("div", {}, ...others),
  );
  dialog.showModal();
  justShown();

  // Enter means something only if there is one thing that it could mean.
  const [only, ...rest] = dialog.querySelectorAll("section button");
  if (!only || rest.length) return dialog.focus();
  only.classList.add("primary");
  only.append(key("⏎"));
  only.focus();
}

follow(["state"], () => dialog.close());

// Someone who is still typing has not read this yet.
dialog.onkeydown = ({ key }) => void (key.length === 1 && key !== " " && justShown());

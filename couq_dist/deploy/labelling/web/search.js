// Finds classes by any part of their names.

const WORD_BREAK = /[\s_-]+|(?<=\p{Ll})(?=\p{Lu})/u;
const plain = (name) =>
  name
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\p{M}\s_-]/gu, "");

// Best first, and otherwise in the given order. Neither the image nor a class added later has a say
// in it, so that the same keys lead to one of the model's classes all through a run.
export function search(classes, typed) {
  const [whole, words] = [plain(typed), typed.split(WORD_BREAK).map(plain)];
  const rank = ({ name, isNew }) => {
    const known = plain(name);
    if (!words.every((word) => known.includes(word))) return -1;
    const startsAWord = name.split(WORD_BREAK).some((word) => plain(word).startsWith(whole));
    const parts = [known.startsWith(whole), startsAWord, known.includes(whole), true];
    const fits = [name === typed, known === whole, ...parts];
    const fit = fits.indexOf(true);
    return isNew && known !== whole ? fits.length + fit : fit;
  };
  return classes.filter((known) => rank(known) >= 0).sort((a, b) => rank(a) - rank(b));
}

// The class that is named in full. Case counts only for a lone letter, or between two classes.
export function named(classes, typed) {
  const exact = classes.find(({ name }) => name === typed);
  const alike = classes.filter(({ name }) => name.toLowerCase() === typed.toLowerCase());
  return exact ?? (alike.length === 1 && typed.length > 1 ? alike[0] : undefined);
}

// All that the page knows. Actions change it through `update`, and the drawing follows.

const EXAMPLES = 6;

export const store = {
  run: null, // from the server: the pool, the budget and the model's classes
  state: null, // from the server: the question and the answers
  result: null, // from the server: what the answers of one turn make of the pool
  classes: new Map(), // by name, in natural order
  screen: "label", // or "review", or "result"
  selected: new Set(), // rows, on the screens that show many
  suggested: [], // [name, probability] for the selected rows
  busy: true,
  notice: "",
  hurried: false, // the last answer came too soon to count
  trouble: "",
};

const listeners = [];

// Calls `draw` whenever one of the named parts of the store changes.
export const follow = (parts, draw) => listeners.push({ parts, draw });

export function update(changes) {
  if (changes.state) changes.classes = classesOf(changes.state.answers);
  const changed = Object.keys(changes).filter((part) => changes[part] !== store[part]);
  Object.assign(store, changes);
  for (const { parts, draw } of listeners) {
    if (parts.some((part) => changed.includes(part))) draw();
  }
}

const natural = new Intl.Collator(undefined, { numeric: true }).compare;

function classesOf(answers) {
  const classes = new Map(store.run.classes.map((known) => [known.name, { ...known, rows: [] }]));
  for (const answer of answers.filter(({ name }) => name !== null)) {
    const { name, row } = answer;
    if (!classes.has(name)) classes.set(name, { name, isNew: true, examples: [], rows: [] });
    const known = classes.get(name);
    known.rows.push(row);
    known.examples = [...known.examples, answer]
      .sort((a, b) => !a.image - !b.image)
      .slice(0, EXAMPLES);
  }
  return new Map([...classes].sort(([a], [b]) => natural(a, b)));
}

// The rows that an answer would go to.
export const subject = () =>
  store.screen === "label" ? [store.state.question.row] : [...store.selected];

export const probabilities = () =>
  new Map(store.screen === "label" ? store.state.question.probabilities : store.suggested);

export const labelsUsed = () => store.state.answers.filter(({ name }) => name !== null).length;

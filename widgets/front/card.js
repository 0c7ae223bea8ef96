// A call's card, and the messages around it.
import { button, h } from "./dom.js";

const TITLES = { system: "System prompt", user: "Prompt" };

/** Make a titled text of a card. If it is abridged, a button asks the kernel for all of it. */
function text(title, card, name, send) {
  const ask = () => send({ type: "full_text", call: card.id, name });
  const all = card.abridged.includes(name) && button("Show all", "This text is abridged", ask, ".rp-link");
  const content = h("pre", {}, card[name]);
  return h(".rp-text", { "data-text": `${card.id} ${name}` }, h(".rp-subhead", {}, title, all), content);
}

/** Request the images that were sent to the model with a message, and return their container. */
function sentImages(note, send) {
  if (!note?.images) return null;
  send({ type: "images", message: note.id });
  return h(".rp-sent", { "data-message": note.id });
}

/** Request the images that a tool drew labels on, and return their container. */
function labelledImages(card, send) {
  if (card.labelled === null) return null;
  send({ type: "labelled", call: card.labelled });
  return h(".rp-sent", { "data-message": `call-${card.labelled}` });
}

/** Make the element of a note from notes.py. Null if it is empty. */
export function makeNote(note, send) {
  if (note.kind === "unheard") {
    return h(".rp-said.rp-person.rp-unheard", {}, h("b", {}, `You (${note.title}): `), note.text.trim());
  }
  if (note.kind === "retry" || note.kind === "error") {
    const classes = `.rp-incident.rp-incident-${note.kind}${note.current ? ".rp-current" : ""}`;
    return h(classes, {}, h("b", {}, note.title), note.text && h("div", {}, note.text));
  }
  if (note.kind in TITLES) {
    const images = note.images ? `, with ${note.images} images` : "";
    const summary = h("summary", {}, `${TITLES[note.kind]}${images}`);
    const prompt = h("details.rp-prompt", {}, summary, h("pre", {}, note.text));
    const fetchImages = () => prompt.append(sentImages(note, send) ?? "");
    prompt.addEventListener("toggle", fetchImages, { once: true });
    return prompt;
  }
  const facts = note.facts?.length && h(".rp-facts", {}, note.facts.map((fact) => h("span", {}, fact)));
  const reasoning = note.reasoning.trim() && h(".rp-reasoning", { title: "Reasoning" }, note.reasoning.trim());
  if (!note.text.trim() && !reasoning && !facts) return null;
  const speaker = note.kind === "person" && h("b", {}, "You: ");
  return h(`.rp-said.rp-${note.kind}`, {}, speaker, reasoning, note.text.trim(), facts);
}

function makeDetails(card, send) {
  const seen = card.answer?.images ? "with these images" : "with no image";
  return h(
    ".rp-details",
    {},
    card.proposed && text("The planner's arguments", card, "proposed", send),
    text(card.proposed ? "As edited" : "Arguments", card, "arguments", send),
    text(card.answer ? `What the planner got, ${seen}` : "Result", card, "result", send),
    sentImages(card.answer, send) ?? labelledImages(card, send),
  );
}

/**
 * Make a button that changes the branch. That moves the cards under the pointer, so the rest of a
 * double click is dropped, wherever it lands.
 */
export function branchButton(text, title, onclick, classes = "") {
  const dropRepeat = (event) => {
    if (event.detail < 2) return document.removeEventListener("click", dropRepeat, true);
    event.stopPropagation();
    event.preventDefault();
  };
  const once = (event) => {
    if (event.detail > 1) return;
    document.addEventListener("click", dropRepeat, true);
    onclick();
  };
  return button(text, title, once, classes);
}

/** Make the Rewind and Fork buttons of a call. `act` gets the type of the message to send. */
export function placeButtons(act) {
  return [
    branchButton("Rewind here", "Return to just after this", () => act("rewind"), ".rp-acts"),
    branchButton("Fork here", "Start a paused run from just after this", () => act("fork"), ".rp-acts"),
  ];
}

/** Make the diagnosis that goes on a card, from the `fault` of a page in trace_view.py. */
export function makeDiagnosis(fault, onFork) {
  const tips = {
    run: "Start a paused run from just before this call",
    copy: "Open a session on a copy of this run, from just before this call. No planner is started.",
  };
  const text = fault.fork === "opening" ? "Opening…" : "Fork before this";
  const fork = fault.fork && branchButton(text, tips[fault.fork] ?? "", onFork);
  if (fork) fork.disabled = fault.fork === "opening";
  const code = fault.code && h("details", {}, h("summary", {}, "In code"), h("code", {}, fault.code));
  const summary = h(".rp-summary", {}, h("b", {}, `${fault.title}. `), fault.summary);
  const classes = `.rp-diagnosis${fault.final ? "" : ".rp-so-far"}`;
  return h(classes, { role: "note", "aria-label": "Diagnosis" }, summary, fork, code);
}

/** Make a call's card from the data of `card` in call_cards.py. */
export function makeCard(card, send, act, thumbnails) {
  let details = null;
  const toggle = () => {
    if (details) details.hidden = !details.hidden;
    else row.after((details = makeDetails(card, send)));
    more.setAttribute("aria-pressed", !details.hidden);
  };
  const more = button("Details", "The arguments, and exactly what the planner got", toggle);
  const row = h(
    ".rp-call",
    { tabIndex: 0 },
    h("span.rp-number", {}, String(card.n)),
    h(
      ".rp-gist",
      {},
      h(".rp-code", {}, h("b", {}, card.tool), card.code),
      card.source !== null && h("pre.rp-cell", {}, card.source.trimEnd()),
      card.source !== null && h("pre.rp-cell.rp-printed", {}, card.result),
      h(
        ".rp-facts",
        {},
        card.author === "person" && h("span.rp-tag", {}, "by hand"),
        card.outcome && h("span.rp-outcome", {}, card.outcome),
        card.facts.map((fact) => h("span", {}, fact)),
      ),
      h(".rp-actions", {}, more, placeButtons(act)),
    ),
    thumbnails,
  );
  chooseOn(row, act);
  const notes = (list) => list.map((note) => makeNote(note, send));
  const classes = `.rp-card${card.failed ? ".rp-failed" : ""}${card.nested ? ".rp-nested" : ""}`;
  return h(classes, { "data-n": card.n }, notes(card.before), row, notes(card.after));
}

/** Let a click on a row, or Enter, bring its moment into view. */
export function chooseOn(row, act) {
  row.onclick = (event) => {
    if (!event.target.closest("button")) act("choose");
  };
  row.onkeydown = (event) => {
    if (event.key === "Enter" && event.target === row) act("choose");
  };
}

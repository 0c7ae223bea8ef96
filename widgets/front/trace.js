// The view of `TraceView`: one page of cards. A card is made again only when the kernel resends it.
import { arrange, button, h, jpeg, mount, offer } from "./dom.js";
import { branchButton, chooseOn, makeCard, makeDiagnosis, makeNote, placeButtons } from "./card.js";

const NEAR_END_PX = 40; // A list scrolled this close to its end keeps following new calls.

function picture(buffer, title) {
  const src = URL.createObjectURL(jpeg(buffer));
  const image = h("img", { src, title, alt: title });
  image.onload = image.onerror = () => URL.revokeObjectURL(src);
  return image;
}

function render({ model, el }) {
  const send = (message) => model.send(message);
  const cards = new Map();
  let page = null;
  let diagnosis = { text: "null", element: null };
  let atEnd = true;
  let owesScroll = false; // The chosen card came while the list had no layout.

  const actOn = (n, column) => (type) => {
    if (type === "choose") send({ type, n, column: column() });
    else send({ type, n, branch: page.shown[column()] });
  };
  const choose = (label, type) => {
    const onchange = (event) => send({ type, branch: event.target.value || null });
    return h("select", { "aria-label": label, onchange });
  };
  const [shown, other] = [choose("Branch", "show"), choose("Compare with", "compare")];
  const goThere = () => send({ type: "checkout", branch: page.shown[0] });
  const checkout = branchButton("Check out", "Go to the end of this branch", goThere, ".rp-acts");
  const earlier = button("", "", () => send({ type: "page", by: -1 }), ".rp-link.rp-turn");
  const later = button("", "", () => send({ type: "page", by: 1 }), ".rp-link.rp-turn");
  const atStart = actOn(0, () => 0);
  const actions = h(".rp-actions", {}, placeButtons(atStart));
  const gist = h(".rp-gist", {}, h(".rp-facts", {}, "The start"), actions);
  const zero = h("span.rp-number", {}, "0");
  const startRow = h(".rp-call", { tabIndex: 0 }, zero, gist, h(".rp-thumbnails"));
  chooseOn(startRow, atStart);
  const opening = h(".rp-opening");
  const start = h(".rp-card.rp-start", { "data-n": 0 }, startRow, opening);
  const headings = [h("b"), h("b")];
  const columns = h(".rp-columns", {}, headings);
  const tail = h(".rp-card.rp-tail");
  const list = h(".rp-cards");
  const bar = h(".rp-trace-bar", {}, h("b", {}, "Trace"), shown, checkout, other);
  const root = h(".rp-trace.rp-waiting", {}, bar, columns, list);

  list.onscroll = () => {
    atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < NEAR_END_PX;
  };

  function showBar() {
    const [name, beside] = page.shown;
    const pairs = page.branches.map(([branch, summary]) => [branch, `${branch} (${summary})`]);
    const others = pairs.filter(([branch]) => branch !== name);
    offer(shown, pairs, name);
    offer(other, [["", beside ? "Stop comparing" : "Compare with…"], ...others], beside ?? "");
    other.hidden = !others.length;
    checkout.hidden = name === page.current;
    earlier.textContent = `${page.first} earlier calls`;
    later.textContent = `${page.total - page.end} later calls`;
    root.classList.toggle("rp-read-only", !page.can_restore);
    root.classList.toggle("rp-comparing", Boolean(beside));
    headings.forEach((heading, column) => (heading.textContent = page.shown[column]));
    root.classList.remove("rp-waiting");
  }

  /** Fill an element with notes, unless it has them: a prompt among them may be open. */
  function showNotes(element, notes) {
    if (element.shownNotes === JSON.stringify(notes)) return;
    element.shownNotes = JSON.stringify(notes);
    element.replaceChildren(...notes.map((note) => makeNote(note, send)).filter(Boolean));
  }

  function showCards(fresh) {
    for (const [key, card] of Object.entries(fresh)) {
      const entry = cards.get(key) ?? { thumbnails: h(".rp-thumbnails") };
      entry.element = makeCard(card, send, actOn(card.n, () => entry.column), entry.thumbnails);
      cards.set(key, entry);
    }
    const keys = new Set(page.rows.flat());
    for (const key of cards.keys()) if (!keys.has(key)) cards.delete(key);
    const elements = page.rows.flatMap((row, place) =>
      row.map((key, column) => {
        const entry = cards.get(key);
        if (!entry) return null;
        entry.column = column;
        entry.element.dataset.branch = page.shown[column];
        entry.element.style.gridArea = row.length > 1 ? `${place + 2} / ${column + 1}` : "";
        entry.element.classList.toggle("rp-half", row.length > 1);
        return entry.element;
      }),
    );
    showNotes(opening, page.opening);
    showNotes(tail, page.tail);
    const last = page.end < page.total ? later : tail.children.length > 0 && tail;
    arrange(list, [page.first ? earlier : start, ...elements, last].filter(Boolean));
    for (const acts of root.querySelectorAll(".rp-acts")) acts.disabled = page.busy;
  }

  /** Put the diagnosis on its card. Returns whether it has just come there. */
  function showDiagnosis() {
    const { fault } = page;
    if (JSON.stringify(fault) !== diagnosis.text) {
      diagnosis.element?.remove();
      const fork = () => send({ type: "fork_before", n: fault.n, branch: page.shown[0] });
      diagnosis = { text: JSON.stringify(fault), element: fault && makeDiagnosis(fault, fork) };
    }
    const card = cards.get(fault?.key)?.element;
    if (!card || card.contains(diagnosis.element)) return false;
    card.querySelector(".rp-call").after(diagnosis.element);
    return true;
  }

  /** Scroll the chosen card into view. If it is too tall for that, its diagnosis or call comes first. */
  function revealChosen() {
    const card = list.querySelector(".rp-chosen");
    owesScroll = Boolean(card) && list.clientHeight === 0;
    if (!card || owesScroll) return;
    const row = card.querySelector(".rp-call");
    const bottomOf = (part) => part.offsetTop + part.offsetHeight - list.clientHeight;
    const bottom = bottomOf(card);
    const top = bottom > card.offsetTop ? Math.min(row.offsetTop, bottom) : card.offsetTop;
    const least = card.contains(diagnosis.element) ? bottomOf(diagnosis.element) : 0;
    list.scrollTop = Math.max(Math.min(Math.max(list.scrollTop, bottom), top), least);
  }

  function scrollToEnd() {
    list.scrollTop = list.scrollHeight;
    atEnd = true;
  }

  function showPage(next) {
    // A view that has not said hello may hear a page without the cards that were sent before.
    if (next.rows.flat().some((key) => key && !cards.has(key) && !(key in next.cards))) return;
    const before = page;
    page = next;
    showBar();
    showCards(next.cards);
    const grown = showDiagnosis() && page.fault.n === page.chosen;
    let chosen = null;
    for (const card of list.children) {
      if (card.classList.toggle("rp-chosen", card.dataset.n === String(page.chosen))) chosen = card;
    }
    // Only the list scrolls. scrollIntoView would move the notebook as well.
    const divergence = page.shown[1] !== before?.shown[1] && list.querySelector(".rp-half");
    const wentLive = before && page.chosen === null && page.jumps !== before.jumps;
    if (divergence) {
      list.scrollTop = divergence.offsetTop - NEAR_END_PX;
    } else if (wentLive || (before && page.chosen === null && page.current !== before.current)) {
      scrollToEnd();
    } else if (chosen && (grown || page.chosen !== before?.chosen || page.jumps !== before.jumps)) {
      revealChosen();
    } else if (before && page.total === before.total && page.end !== before.end) {
      list.scrollTop = page.end < before.end ? list.scrollHeight : 0;
    } else if (!chosen && page.end === page.total && (atEnd || page.chosen !== before.chosen)) {
      scrollToEnd();
    }
  }

  function thumbnails({ key, cameras, sent }, buffers) {
    const place = cards.get(key)?.thumbnails;
    const staysAtEnd = page?.chosen === null && list.scrollHeight - list.scrollTop - list.clientHeight < 2;
    const note = sent ? "as sent to the model" : "not sent to a model";
    place?.replaceChildren(...buffers.map((data, i) => picture(data, `${cameras[i]}, ${note}`)));
    place?.classList.toggle("rp-seen", sent);
    if (staysAtEnd) scrollToEnd();
  }

  function fullText({ call, name, text }) {
    const place = list.querySelector(`[data-text="${call} ${name}"]`);
    place?.querySelector("pre").replaceChildren(text);
    place?.querySelector("button")?.remove();
  }

  function images({ message, cameras }, buffers) {
    for (const place of list.querySelectorAll(`.rp-sent[data-message="${message}"]:empty`)) {
      place.append(...buffers.map((data, i) => picture(data, cameras[i])));
      if (!buffers.length) place.append("These images are no longer in the run directory.");
    }
  }

  const layout = new ResizeObserver(() => owesScroll && revealChosen());
  layout.observe(list);
  const unmount = mount(model, el, root, { page: showPage, thumbnails, images, full_text: fullText });
  return () => {
    layout.disconnect();
    unmount();
  };
}

export default { render };

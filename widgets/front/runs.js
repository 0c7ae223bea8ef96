// The view of a list of runs. Only the rows in sight exist, and the kernel sends them on request.
import { arrange, button, h, jpeg, mount, throttled } from "./dom.js";

const ROW_PX = 78; // As in runs.css.
const ASK_MS = 80;
const SEARCH_MS = 150;
const KEPT_ROWS = 200; // Rows that are out of sight are dropped beyond this many.
const PROVIDERS = /(^|, )(?:anthropic|openai|openai-chat):/g; // They would crowd out the model's name.
const SEARCH_TIP = 'Every word must match. -word leaves out, and "two words" are a phrase.';

const line = (classes, text) => h(classes, { title: text }, text);

function rowOf(row, buffers, open) {
  const picture = h(".rp-run-picture", { title: row.problem });
  if (row.thumbnail !== undefined) {
    const image = h("img", { alt: "", src: URL.createObjectURL(jpeg(buffers[row.thumbnail])) });
    image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
    picture.append(image);
  }
  picture.classList.toggle("rp-drawing", row.drawing);
  const what = row.instruction || row.episode || row.name;
  const title = h(".rp-run-title", { title: what }, row.kind === "sweep" && h("span.rp-run-kind", {}, "sweep"), what);
  const cause = row.cause && h("span.rp-cause", {}, row.cause);
  const model = h(".rp-run-model", { title: row.model }, row.model.replace(PROVIDERS, "$1"));
  const element = h(
    ".rp-run",
    { role: "button", tabIndex: 0, onclick: (event) => event.detail > 1 || open(), "data-outcome": row.outcome, "data-index": row.index },
    picture,
    h("", {}, title, row.instruction && line(".rp-run-note", row.episode), line(".rp-run-note.rp-run-name", row.name)),
    h("", {}, line(".rp-run-verdict", row.verdict), h(".rp-run-why", { title: row.why }, cause, row.why)),
    h(".rp-run-facts", {}, model, line(".rp-run-note", row.cost), line(".rp-run-note", row.date)),
  );
  element.onkeydown = (event) => {
    const neighbour = { ArrowDown: element.nextSibling, ArrowUp: element.previousSibling }[event.key];
    if (neighbour) neighbour.focus();
    else if (event.key === "Enter" || event.key === " ") open();
    else return;
    event.preventDefault();
  };
  element.style.top = `${row.index * ROW_PX}px`;
  return element;
}

export default {
  render({ model, el }) {
    const view = String(Math.random());
    const rows = new Map(); // The elements that have arrived, by index.
    let listing = null;
    let inSight = false;
    let openedAt = null; // The scroll position and the row when this view last opened one.

    const search = h("input", { type: "text", placeholder: "Search: failed milk -flash", title: SEARCH_TIP, "aria-label": "Search" });
    search.oninput = throttled(SEARCH_MS, () => model.send({ type: "search", query: search.value }));
    const heading = h("span.rp-runs-heading", { role: "status" });
    const reload = button("Reload", "Read the folder again.", () => model.send({ type: "reload" }));
    const canvas = h(".rp-runs-rows");
    const empty = h(".rp-runs-empty");
    const scroller = h(".rp-runs-scroll", {}, canvas, empty);
    const root = h(".rp-runs", {}, h(".rp-runs-head", {}, search, heading, reload), scroller);

    // One more row at each end, so that the arrow keys have a neighbour to go to.
    const wanted = () => {
      const first = Math.max(Math.floor(scroller.scrollTop / ROW_PX) - 1, 0);
      const end = Math.ceil((scroller.scrollTop + scroller.clientHeight) / ROW_PX) + 1;
      return Array.from({ length: Math.max(Math.min(end, listing.count) - first, 0) }, (_, n) => first + n);
    };
    const draw = () => arrange(canvas, wanted().map((index) => rows.get(index)).filter(Boolean));
    const ask = throttled(ASK_MS, () => {
      const indices = inSight ? wanted() : [];
      if (rows.size > KEPT_ROWS) for (const [index, row] of rows) if (!row.isConnected) rows.delete(index);
      // A row that was still being worked on may have been finished while it was out of sight.
      const missing = indices.filter((index) => !rows.has(index) || rows.get(index).querySelector(".rp-drawing"));
      const first = indices[0] ?? 0;
      model.send({ type: "view", view, version: listing.version, first, end: first + indices.length, missing });
    });
    const update = () => {
      if (scroller.clientHeight) draw();
      ask();
    };
    const showListing = () => {
      const before = listing;
      listing = model.get("listing");
      rows.clear();
      if (before?.query !== listing.query) scroller.scrollTop = 0;
      if (document.activeElement !== search) search.value = listing.query;
      heading.textContent = heading.title = listing.heading;
      canvas.style.height = `${listing.count * ROW_PX}px`;
      empty.hidden = listing.count > 0;
      empty.textContent = listing.query ? "Nothing matches." : "Runs appear here once something has happened in them.";
      update();
    };
    const showReading = () => {
      reload.disabled = model.get("reading");
    };

    const unmount = mount(model, el, root, {
      rows({ version, rows: arrived }, buffers) {
        if (version !== listing.version) return;
        const focused = document.activeElement?.closest(".rp-run");
        const focusedIndex = canvas.contains(focused) ? Number(focused.dataset.index) : null;
        for (const row of arrived) {
          const open = () => {
            openedAt = { top: scroller.scrollTop, index: row.index };
            model.send({ type: "open", version, index: row.index });
          };
          rows.set(row.index, rowOf(row, buffers, open));
        }
        if (scroller.clientHeight) draw();
        if (!focused?.isConnected) rows.get(focusedIndex)?.focus({ preventScroll: true });
      },
      returned: () =>
        requestAnimationFrame(() => {
          if (!openedAt) return;
          scroller.scrollTop = openedAt.top;
          draw();
          root.scrollIntoView({ block: "nearest" });
          rows.get(openedAt.index)?.focus({ preventScroll: true });
          openedAt = null;
        }),
    });
    const sight = new IntersectionObserver((entries) => {
      inSight = entries.at(-1).isIntersecting;
      update();
    });
    const sizes = new ResizeObserver(update);
    scroller.onscroll = update;
    showListing();
    showReading();
    sight.observe(scroller);
    sizes.observe(scroller);
    model.on("change:listing", showListing);
    model.on("change:reading", showReading);
    return () => {
      sight.disconnect();
      sizes.disconnect();
      inSight = false;
      ask();
      model.off("change:listing", showListing);
      model.off("change:reading", showReading);
      unmount();
    };
  },
};

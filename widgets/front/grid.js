// The view of a sweep's grid. Setting innerHTML is safe here: the markup comes from the kernel's
// template, which escapes all text.

const CLICKABLE = ".rpent-cell[data-index], [data-example], [data-pair], [data-diagnose]";

// The places, in the sweep's records, of the one or two episodes that an element opens.
const episodesOf = ({ dataset }) => dataset.index ?? dataset.example ?? dataset.pair;

export default {
  render({ model, el }) {
    const error = Object.assign(document.createElement("div"), { className: "rpent-error" });
    error.setAttribute("role", "alert");
    let clicked = null; // A selector for what this view last opened.

    const clickable = () => [...el.querySelectorAll(CLICKABLE)];
    const open = (target) => {
      if ("diagnose" in target.dataset) return model.send({ type: "diagnose" });
      const key = ["index", "example", "pair"].find((key) => key in target.dataset);
      clicked = `[data-${key}="${episodesOf(target)}"]`;
      model.send({ type: "open", indices: episodesOf(target).split(" ").map(Number) });
    };
    // The grid may be several screens long, so go back to where the click was.
    const returned = () =>
      requestAnimationFrame(() => {
        const target = clicked && el.querySelector(clicked);
        target?.scrollIntoView({ block: "center" });
        target?.focus({ preventScroll: true });
        clicked = null;
      });
    const show = () => {
      error.textContent = model.get("error");
      const chosen = model.get("chosen").join(" ");
      for (const target of clickable()) target.classList.toggle("rpent-chosen", episodesOf(target) === chosen);
      for (const choice of el.querySelectorAll(".rpent-filter input")) {
        choice.checked = choice.value === model.get("cause");
      }
      for (const action of el.querySelectorAll("[data-diagnose]")) {
        action.textContent = model.get("diagnosing") ? "Loading scenes and diagnosing…" : "Diagnose";
      }
    };
    const fill = () => {
      el.innerHTML = model.get("html");
      const root = el.querySelector(".rpent");
      root.prepend(error);
      root.classList.add("rpent-live");
      for (const target of clickable()) {
        target.tabIndex = 0;
        target.setAttribute("role", "button");
      }
      show();
    };

    el.onclick = (event) => {
      const target = event.target.closest(CLICKABLE);
      if (target && event.detail < 2) open(target);
    };
    el.onkeydown = (event) => {
      if (!event.target.matches(CLICKABLE) || (event.key !== "Enter" && event.key !== " ")) return;
      event.preventDefault();
      event.stopPropagation();
      open(event.target);
    };
    el.onsubmit = (event) => event.preventDefault();
    el.onchange = (event) => model.send({ type: "filter", cause: event.target.value || null });
    fill();
    const handlers = {
      "change:html": fill,
      "change:chosen": show,
      "change:error": show,
      "change:cause": show,
      "change:diagnosing": show,
      "msg:custom": returned,
    };
    for (const [name, handler] of Object.entries(handlers)) model.on(name, handler);
    return () => {
      for (const [name, handler] of Object.entries(handlers)) model.off(name, handler);
    };
  },
};

// The view of a sweep's grid. Setting innerHTML is safe here: the markup comes from the kernel's
// template, which escapes all text.

const CLICKABLE = ".rpent-cell[data-index], [data-example], [data-pair], [data-diagnose]";

// The places, in the sweep's records, of the one or two episodes that an element opens.
const episodesOf = ({ dataset }) => dataset.index ?? dataset.example ?? dataset.pair;

export default {
  render({ model, el }) {
    const error = Object.assign(document.createElement("div"), { className: "rpent-error" });
    error.setAttribute("role", "alert");
    let asked = null; // The element whose click the kernel has not answered yet.

    const open = (target) => {
      asked = target;
      el.style.cursor = "progress";
      if ("diagnose" in target.dataset) {
        target.textContent = "Diagnosing…";
        model.send({ diagnose: true });
      } else {
        model.send({ indices: episodesOf(target).split(" ").map(Number) });
      }
    };
    // What a click opens lies below the grid, which may be several screens long.
    const answered = () => {
      if (asked && episodesOf(asked)) setTimeout(() => error.scrollIntoView({ block: "start" }), 200);
      asked = null;
      el.style.cursor = "";
    };
    const show = () => {
      error.textContent = model.get("error");
      const chosen = model.get("chosen").join(" ");
      for (const target of el.querySelectorAll(CLICKABLE)) {
        target.classList.toggle("rpent-chosen", episodesOf(target) === chosen);
      }
      for (const choice of el.querySelectorAll(".rpent-filter input")) {
        choice.checked = choice.value === model.get("cause");
      }
    };
    const fill = () => {
      el.innerHTML = model.get("html");
      const root = el.querySelector(".rpent");
      root.append(error);
      root.classList.add("rpent-live");
      for (const target of root.querySelectorAll(CLICKABLE)) {
        target.tabIndex = 0;
        target.setAttribute("role", "button");
      }
      show();
    };

    el.onclick = (event) => {
      const target = event.target.closest(CLICKABLE);
      if (target) open(target);
    };
    el.onkeydown = (event) => {
      if (!event.target.matches(CLICKABLE) || (event.key !== "Enter" && event.key !== " ")) return;
      event.preventDefault();
      event.stopPropagation();
      open(event.target);
    };
    el.onsubmit = (event) => event.preventDefault();
    el.onchange = (event) => {
      model.set("cause", event.target.value);
      model.save_changes();
    };
    fill();
    const handlers = {
      "change:html": fill,
      "change:chosen": show,
      "change:error": show,
      "change:cause": show,
      "msg:custom": answered,
    };
    for (const [name, handler] of Object.entries(handlers)) model.on(name, handler);
    return () => {
      for (const [name, handler] of Object.entries(handlers)) model.off(name, handler);
    };
  },
};

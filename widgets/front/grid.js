// The view of a sweep's grid. Setting innerHTML is safe here: the markup comes from the kernel's
// template, which escapes all text.

export default {
  render({ model, el }) {
    el.innerHTML = model.get("html");
    const root = el.querySelector(".rpent");
    const error = Object.assign(document.createElement("div"), { className: "rpent-error" });
    error.setAttribute("role", "alert");
    root.append(error);
    root.classList.add("rpent-live");
    const cells = root.querySelectorAll(".rpent-cell[data-index]");
    const open = (cell) => model.send({ index: Number(cell.dataset.index) });
    for (const cell of cells) {
      cell.tabIndex = 0;
      cell.setAttribute("role", "button");
      cell.onclick = () => open(cell);
      cell.onkeydown = (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        event.stopPropagation();
        open(cell);
      };
    }
    const show = () => {
      error.textContent = model.get("error");
      for (const cell of cells) {
        cell.classList.toggle("rpent-chosen", Number(cell.dataset.index) === model.get("chosen"));
      }
    };
    show();
    model.on("change:chosen change:error", show);
    return () => model.off("change:chosen change:error", show);
  },
};

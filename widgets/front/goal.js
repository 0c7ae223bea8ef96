// The view of `GoalView`: the goal's clauses at the moment in view, and the cause of a failure.
import { arrange, button, h, mount } from "./dom.js";

const WARNING =
  "Show the goal's clauses, the physical events and any mistake so far. They are ground truth, " +
  "so going on afterwards makes the episode privileged.";
const FALSE_CLAIM = "The planner reported success, but the goal never held.";

function makeClause([text, holds]) {
  const words = holds ? "Holds:" : "Does not hold:";
  const box = h("span.rp-box", { role: "img", "aria-label": words }, holds && "✓");
  return h("li.rp-clause", { "data-holds": holds, title: `${words} ${text}` }, box, text);
}

function render({ model, el }) {
  const ask = button("Diagnose", WARNING, () => model.send({ type: "diagnose" }));
  const caution = h("span.rp-aside", {}, "Shows ground truth. Going on afterwards is privileged.");
  const offered = h(".rp-goal-row", {}, ask, caution);
  const working = h(".rp-goal-row.rp-aside", {}, "Diagnosing…");
  const heading = h("b");
  const list = h("ul.rp-clauses", { "aria-label": "Goal" });
  const checklist = h(".rp-goal-row", {}, heading, list);
  const cause = h("span.rp-cause");
  const show = () => model.send({ type: "show_fault" });
  const link = button("", "Show the call, and the moment", show, ".rp-link");
  const note = h("span.rp-summary");
  const claim = h("span.rp-cause.rp-claim", { title: FALSE_CLAIM }, "False claim of success");
  const outcome = h(".rp-goal-row", { role: "status" });
  const body = h(".rp-goal-body");
  const root = h(".rp-goal", {}, body);

  function goal(message) {
    const { phase, clauses, title, call } = message;
    heading.textContent = message.branch ? `Goal on ${message.branch}` : "Goal";
    list.replaceChildren(...clauses.map(makeClause));
    cause.textContent = title;
    link.textContent = `at call ${call}`;
    note.textContent = message.note;
    note.classList.toggle("rp-aside", !title);
    const parts = [title && cause, call && link, message.note && note, message.false_claim && claim];
    arrange(outcome, parts.filter(Boolean));
    const rows = [
      phase === "offered" && offered,
      phase === "working" && working,
      clauses.length && checklist,
      outcome.children.length && outcome,
    ];
    arrange(body, rows.filter(Boolean));
    root.classList.toggle("rp-so-far", !message.final);
    root.dataset.phase = phase;
  }

  return mount(model, el, root, { goal });
}

export default { render };

// The marks of physical events, above the timeline. Those that would overlap become one mark.
import { arrange, h } from "./dom.js";

const GLYPHS = {
  grasp: "▲", release: "▼", drop: "↓", missed_grasp: "○", collision: "✕", knocked_over: "◆", fault: "!",
};
const ORDINARY = ["grasp", "release"];
const SPACING_PX = 20; // The least distance between two marks.
const MOST_LINES = 8; // The most events that one mark's tooltip lists.

/** Split events, which are in order, into groups whose first events are `gap` or more apart. */
function group(events, gap) {
  const groups = [];
  for (const event of events) {
    const last = groups.at(-1);
    if (last && event.position - last[0].position < gap) last.push(event);
    else groups.push([event]);
  }
  return groups;
}

/** Make the row of marks. `go` takes the timeline to an event, and `here` returns its position. */
export function makeMarks(go, here) {
  const element = h(".rp-marks", { role: "group", "aria-label": "Events" });
  let [events, fault, length] = [[], null, 0];
  let drawn = new Map(); // Marks by their look. An unchanged one stays, and so keeps the focus.

  function makeMark(members) {
    const [lead] = members;
    const lines = members.slice(0, MOST_LINES).map((event) => event.words);
    if (members.length > MOST_LINES) lines.push(`and ${members.length - MOST_LINES} more`);
    const stops = [...new Set(members.map((event) => event.position))];
    if (stops.length > 1) lines.push("Click again for the next.");
    const kind = lead.kind === "fault" || members.length === 1 ? lead.kind : "several";
    const count = members.length > 99 ? "99+" : String(members.length);
    const onclick = () => {
      const next = stops[(stops.indexOf(here()) + 1) % stops.length];
      go(members.find((event) => event.position === next));
    };
    const words = { title: lines.join("\n"), "aria-label": lines.join("; ") };
    const props = { type: "button", "data-kind": kind, onclick, ...words };
    const mark = h("button.rp-mark", props, GLYPHS[kind] ?? count);
    mark.classList.toggle("rp-mishap", members.some((event) => !ORDINARY.includes(event.kind)));
    return mark;
  }

  function draw() {
    const gap = (SPACING_PX * length) / (element.clientWidth || 1);
    // The fault keeps its exact place, and leads the events around it.
    const isNear = (event) => fault && Math.abs(event.position - fault.position) < gap;
    const groups = group(events.filter((event) => !isNear(event)), gap);
    if (fault) groups.push([fault, ...events.filter(isNear)]);
    groups.sort(([a], [b]) => a.position - b.position);
    const marks = new Map();
    for (const members of length ? groups : []) {
      const key = JSON.stringify(members);
      marks.set(key, drawn.get(key) ?? makeMark(members));
      marks.get(key).style.left = `${Math.min((100 * members[0].position) / length, 100)}%`;
    }
    drawn = marks;
    arrange(element, [...marks.values()]);
  }

  const width = new ResizeObserver(draw);
  width.observe(element);
  return {
    element,
    close: () => width.disconnect(),
    /** Take a message of event_marks.py: how many events to keep, and those that follow them. */
    update(message) {
      if (message.kept > events.length) return; // This view will get them all after its hello.
      const read = ([position, kind, words]) => ({ position, kind, words });
      events = [...events.slice(0, message.kept), ...message.added.map(read)];
      fault = message.fault && read(message.fault);
      element.classList.toggle("rp-so-far", !message.final);
      draw();
    },
    resize(next) {
      length = next;
      draw();
    },
  };
}

// The timeline: a slider through every simulator step, and real-time playback. It sends only a few
// positions a second, and scrub_interpolator.py fills in the steps between them.
import { arrange, button, h, offer, throttled } from "./dom.js";
import { makeMarks } from "./marks.js";

const SPEEDS = [0.25, 1, 4];
const SEEK_MS = 140; // The least time between two seek messages.
const TICK_MS = 50; // How often playback advances the slider.
const TRUST_MS = 1000; // How long the slider holds a requested position while no frame shows it.

/** Make the timeline. `send` sends a message to the kernel. */

export function makeTimeline(send) {
  let state = { position: 0, length: 0, rate: 20, ticks: [] };
  let asked = null; // The requested position. Until it is drawn, older frames leave the slider be.
  let [askedAt, postedAt] = [0, -Infinity];
  let timer = null;
  const post = throttled(SEEK_MS, () => {
    const gap = performance.now() - postedAt;
    postedAt = performance.now();
    const seconds = gap < 2 * SEEK_MS ? gap / 1000 : 0;
    if (asked !== null) send({ type: "seek", position: asked, seconds });
  });
  const seek = (position) => {
    [asked, askedAt] = [position, performance.now()];
    post();
  };
  const halt = () => {
    clearInterval(timer);
    timer = null;
    play.textContent = "▶";
    play.setAttribute("aria-label", "Play");
  };
  const start = () => {
    let position = slider.valueAsNumber >= state.length ? 0 : slider.valueAsNumber;
    let then = performance.now();
    play.textContent = "❚❚";
    play.setAttribute("aria-label", "Halt playback");
    timer = setInterval(() => {
      const now = performance.now();
      position += ((now - then) / 1000) * state.rate * Number(speed.value);
      then = now;
      const next = Math.min(Math.floor(position), state.length);
      if (next !== slider.valueAsNumber) seek((slider.value = next));
      if (next === state.length) halt();
    }, TICK_MS);
  };
  const follow = () => {
    halt();
    asked = null;
    send({ type: "follow" });
  };
  const oninput = () => {
    if (timer) halt();
    seek(slider.valueAsNumber);
  };
  const goTo = ({ position, kind }) => {
    slider.value = position;
    if (kind !== "fault") return oninput();
    halt();
    asked = null;
    send({ type: "show_fault" }); // Its card may be of an earlier call than its moment.
  };
  const marks = makeMarks(goTo, () => slider.valueAsNumber);
  const slider = h("input", { type: "range", min: 0, max: 0, "aria-label": "Timeline", oninput });
  const play = button("", "Play through the steps", () => (timer ? halt() : start()), ".rp-play");
  const live = button("Live", "Follow the robot", follow, ".rp-live");
  const speed = h("select", { "aria-label": "Speed" });
  const [ticks, label] = [h(".rp-ticks"), h("span.rp-place")];
  const track = h(".rp-track", {}, ticks, slider, marks.element);
  offer(speed, SPEEDS.map((value) => [value, `${value}×`]), "1");
  halt();

  return {
    element: h(".rp-timeline", {}, play, track, label, speed, live),
    showEvents: marks.update,
    close() {
      halt();
      marks.close();
    },
    show(next) {
      if (`${next.length} ${next.ticks}` !== `${state.length} ${state.ticks}`) {
        const places = [...new Set(next.ticks)].map((tick) => (100 * tick) / (next.length || 1));
        arrange(ticks, places.map((place) => h("i", { style: `left: ${place}%` })));
        slider.max = next.length;
        marks.resize(next.length);
      }
      const jumped = (next.following && !state.following) || next.jumps !== state.jumps;
      const arrived = next.position === asked && postedAt >= askedAt;
      if (jumped) halt();
      if (jumped || arrived || performance.now() - askedAt > TRUST_MS) asked = null;
      state = next;
      if (asked === null && !timer) slider.value = next.position;
      play.disabled = slider.disabled = next.length === 0;
      label.textContent = next.label;
      live.textContent = next.live ? "Live" : "End";
      live.setAttribute("aria-pressed", next.following);
    },
  };
}

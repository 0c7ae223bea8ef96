// The bar above an item that has opened in the place of a list or a grid.
import { button, h, mount } from "./dom.js";

const TRAITS = ["back", "title", "in_front", "doing", "resume"];
const SETTLE_MS = 1500; // How long the bar is kept in sight while the page around it changes size.
const CLICK_AGAIN_MS = 400; // The second click of a double click on a row must not press a button.

export default {
  render({ model, el }) {
    const send = (type) => (event) => {
      if (event.detail < 2 || performance.now() - shownAt > CLICK_AGAIN_MS) model.send({ type });
    };
    const back = button("", "", send("back"), ".rp-back");
    const title = h("span.rp-opened-title");
    const doing = h("span.rp-doing", { role: "status" });
    const from = h("span.rp-resume-from");
    const tip = "Open a live session on a copy of this run. No planner starts until you press Run.";
    const resume = button("Continue from here", tip, send("resume"), ".rp-primary");
    const forward = button("Show it", "It closes when you open another.", send("forward"));
    const row = h(".rp-opened-bar", {}, back, title, doing, from, resume, forward);
    const root = h(".rp-opened", {}, row);
    let wasInFront = model.get("in_front");
    let shownAt = -Infinity;

    const show = () => {
      const inFront = model.get("in_front");
      const name = model.get("title");
      root.hidden = !name;
      back.textContent = model.get("back");
      title.textContent = title.title = inFront ? name : `Still live: a copy of ${name}`;
      doing.textContent = model.get("doing");
      from.textContent = from.title = model.get("resume");
      back.hidden = !inFront;
      forward.hidden = inFront;
      doing.hidden = !doing.textContent;
      resume.hidden = !(inFront && from.textContent);
      from.hidden = resume.hidden || !doing.hidden;
      resume.disabled = !doing.hidden;
      if (inFront && !wasInFront && el.offsetParent) reveal();
      wasInFront = inFront;
    };
    // The index may have been several screens long, so the page jumps when it goes, and again when
    // the item arrives.
    let pinned = false;
    const pin = () => pinned && root.scrollIntoView({ block: "start" });
    const sizes = new ResizeObserver(pin);
    const unpin = () => (pinned = false);
    const reveal = () => {
      shownAt = performance.now();
      pinned = true;
      sizes.observe(el.parentElement);
      requestAnimationFrame(pin);
      back.focus({ preventScroll: true });
    };
    const settle = () => model.get("doing") || setTimeout(() => model.get("doing") || unpin(), SETTLE_MS);
    const USER_EVENTS = ["wheel", "pointerdown", "keydown"];

    const unmount = mount(model, el, root, {});
    root.append(root.firstChild); // An error goes under the bar.
    for (const name of USER_EVENTS) addEventListener(name, unpin, { capture: true, passive: true });
    const changed = () => {
      show();
      settle();
    };
    for (const trait of TRAITS) model.on(`change:${trait}`, changed);
    show();
    return () => {
      for (const trait of TRAITS) model.off(`change:${trait}`, changed);
      for (const name of USER_EVENTS) removeEventListener(name, unpin, { capture: true });
      sizes.disconnect();
      unmount();
    };
  },
};

// One camera: its picture, the marks on it, and what the pointer does there.
import { button, h, offer, throttled } from "./dom.js";

const DEGREES_ACROSS = 180;
const DRAG_PX = 4;

function drawMarks(context, side, { target, path = [], box }) {
  const unit = side / 300;
  const outline = (colour, trace) => {
    for (const [style, width] of [["rgb(0 0 0 / 65%)", 4], [colour, 2]]) {
      Object.assign(context, { strokeStyle: style, lineWidth: width * unit });
      context.lineCap = context.lineJoin = "round";
      context.beginPath();
      trace();
      context.stroke();
    }
  };
  outline("#4de1ff", () =>
    path.forEach((point, index) => {
      if (point) context[path[index - 1] ? "lineTo" : "moveTo"](point[0] * side, point[1] * side);
    }),
  );
  if (box) {
    const [[left, top], [right, bottom]] = box.map((corner) => corner.map((v) => v * side));
    outline("#ffd23f", () => context.rect(left, top, right - left, bottom - top));
  }
  if (!target) return;
  const [x, y] = target.map((v) => v * side);
  outline("#ffd23f", () => {
    context.arc(x, y, 6 * unit, 0, 2 * Math.PI);
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      context.moveTo(x + dx * 6 * unit, y + dy * 6 * unit);
      context.lineTo(x + dx * 11 * unit, y + dy * 11 * unit);
    }
  });
}

export function makeTile(index, send) {
  const tell = (type, rest) => send({ type, index, ...rest });
  const canvas = h("canvas", { role: "img" });
  const onchange = () => tell("camera", { name: select.value });
  const select = h("select", { "aria-label": "Camera", onchange });
  const depth = button("Depth", "Depth in place of colour", () => tell("depth", { on: !shows.depth }));
  const enlarge = button("⤢", "One camera, or two", () => tell("enlarge"));
  const caption = h("span.rp-caption");
  const readout = h(".rp-readout");
  const bar = h(".rp-tile-bar", {}, select, depth, caption, enlarge);
  let shows = {};
  let drag = null;
  let hover = null;
  let probed = "";
  let swing = { turn: 0, tilt: 0, zoom: 0 };

  const explain = () => {
    const hint = shows.camera === "free" ? "drag, scroll, shift-click to centre" : "";
    readout.textContent = (hover && probed) || shows.legend || hint;
  };
  const where = (event) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return { x: (event.clientX - left) / width, y: (event.clientY - top) / height };
  };
  const probe = throttled(60, () => hover && tell("hover", hover));
  const orbit = throttled(30, () => {
    tell("orbit", swing);
    swing = { turn: 0, tilt: 0, zoom: 0 };
  });

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    drag = { x: event.clientX, y: event.clientY, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    hover = drag ? null : where(event);
    if (!drag) return probe();
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    if (!drag.moved && Math.hypot(dx, dy) < DRAG_PX) return;
    drag = { x: event.clientX, y: event.clientY, moved: true };
    if (shows.camera !== "free") return;
    swing.turn -= (dx / canvas.clientWidth) * DEGREES_ACROSS;
    swing.tilt -= (dy / canvas.clientWidth) * DEGREES_ACROSS;
    orbit();
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved) tell("click", { ...where(event), centre: event.shiftKey });
    drag = null;
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    [hover, drag, probed] = [null, null, ""];
    explain();
  };
  canvas.onwheel = (event) => {
    if (shows.camera !== "free") return;
    event.preventDefault();
    swing.zoom += Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 600, 0.2);
    orbit();
  };

  return {
    element: h(".rp-tile", {}, canvas, bar, readout),
    paint(picture, marks = {}) {
      if (canvas.width !== picture.width || canvas.height !== picture.width) {
        canvas.width = canvas.height = picture.width;
      }
      const context = canvas.getContext("2d", { alpha: false });
      context.drawImage(picture, 0, 0);
      drawMarks(context, picture.width, marks);
      canvas.dataset.marks = Object.keys(marks).filter((name) => marks[name]?.length).join(" ");
    },
    describe(tile, cameras) {
      shows = tile;
      offer(select, cameras.map((name) => [name, name]), tile.camera);
      depth.setAttribute("aria-pressed", tile.depth);
      canvas.setAttribute("aria-label", `The ${tile.camera} camera`);
      canvas.classList.toggle("rp-orbits", tile.camera === "free");
      caption.textContent = tile.caption;
      enlarge.hidden = Boolean(tile.caption);
      explain();
      probe();
    },
    answer(text) {
      probed = text;
      explain();
    },
  };
}

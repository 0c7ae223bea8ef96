// One camera's tile: its image, a call's marks on it, and hovering, clicking and orbiting.
import { button, h, offer, throttled } from "./dom.js";

const DEGREES_ACROSS = 180; // How far a drag across the whole tile turns the free camera.
const DRAG_PX = 4; // A press that moves less than this is a click.

/** Draw a call's marks. Each point is [x, y], as fractions of the image's width and height. */
function drawMarks(context, { targets = [], path = [], boxes = [] }) {
  const { width, height } = context.canvas;
  const toPixel = ([x, y]) => [x * width, y * height];
  const unit = Math.max(width, height) / 300;
  const outline = (colour, trace) => {
    for (const [style, thickness] of [["rgb(0 0 0 / 65%)", 4], [colour, 2]]) {
      Object.assign(context, { strokeStyle: style, lineWidth: thickness * unit });
      context.lineCap = context.lineJoin = "round";
      context.beginPath();
      trace();
      context.stroke();
    }
  };
  outline("#4de1ff", () =>
    path.forEach((point, index) => {
      if (point) context[path[index - 1] ? "lineTo" : "moveTo"](...toPixel(point));
    }),
  );
  for (const box of boxes) {
    const [[left, top], [right, bottom]] = box.map(toPixel);
    outline("#ffd23f", () => context.rect(left, top, right - left, bottom - top));
  }
  for (const [point] of targets) {
    const [x, y] = toPixel(point);
    outline("#ffd23f", () => {
      context.arc(x, y, 6 * unit, 0, 2 * Math.PI);
      for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
        context.moveTo(x + dx * 6 * unit, y + dy * 6 * unit);
        context.lineTo(x + dx * 11 * unit, y + dy * 11 * unit);
      }
    });
  }
  drawLabels(context, targets.map(([point, label]) => [...toPixel(point), label]), unit);
}

/** Write each [x, y, label] beside its target: inside the image, and clear of the labels before it. */
function drawLabels(context, labels, unit) {
  const { width, height } = context.canvas;
  const [gap, line] = [12 * unit, 13 * unit];
  const font = `600 ${11 * unit}px system-ui, sans-serif`;
  Object.assign(context, { font, textBaseline: "middle", fillStyle: "#ffd23f" });
  Object.assign(context, { strokeStyle: "rgb(0 0 0 / 80%)", lineWidth: 3 * unit });
  const written = [];
  for (const [x, y, label] of labels) {
    if (!label || x < 0 || y < 0 || x > width || y > height) continue;
    const length = context.measureText(label).width;
    const left = Math.max(x + gap + length < width ? x + gap : x - gap - length, 0);
    let middle = Math.min(Math.max(y - gap / 2, line), height - line);
    const collides = (other) =>
      Math.abs(other.middle - middle) < line && other.left < left + length && left < other.left + other.length;
    while (written.some(collides)) middle += y < height / 2 ? line : -line;
    written.push({ left, length, middle });
    context.strokeText(label, left, middle);
    context.fillText(label, left, middle);
  }
}

/** Make the tile at `index`. `send` sends a message to the kernel. */
export function makeTile(index, send) {
  const report = (type, rest) => send({ type, index, ...rest });
  const canvas = h("canvas", { role: "img" });
  const onchange = () => report("camera", { name: select.value });
  const select = h("select", { "aria-label": "Camera", onchange });
  const depth = button("Depth", "Depth in place of colour", () => report("depth", { on: !shown.depth }));
  const enlarge = button("⤢", "One camera, or two", () => report("enlarge"));
  const caption = h("span.rp-caption");
  const readout = h(".rp-readout");
  const bar = h(".rp-tile-bar", {}, select, depth, caption, enlarge);
  let shown = {};
  let drag = null;
  let hover = null;
  let probed = "";
  let orbitDelta = { pan: 0, tilt: 0, zoom: 0 };

  const updateReadout = () => {
    const hint = shown.camera === "free" ? "drag, scroll, shift-click to centre" : "";
    readout.textContent = (hover && probed) || shown.legend || hint;
  };
  const where = (event) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return { x: (event.clientX - left) / width, y: (event.clientY - top) / height };
  };
  const probe = throttled(60, () => hover && report("hover", hover));
  const orbit = throttled(30, () => {
    report("orbit", orbitDelta);
    orbitDelta = { pan: 0, tilt: 0, zoom: 0 };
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
    if (shown.camera !== "free") return;
    orbitDelta.pan -= (dx / canvas.clientWidth) * DEGREES_ACROSS;
    orbitDelta.tilt -= (dy / canvas.clientWidth) * DEGREES_ACROSS;
    orbit();
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved) report("click", { ...where(event), centre: event.shiftKey });
    drag = null;
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    hover = null;
    drag = null;
    probed = "";
    updateReadout();
  };
  canvas.onwheel = (event) => {
    if (shown.camera !== "free") return;
    event.preventDefault();
    orbitDelta.zoom += Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 600, 0.2);
    orbit();
  };

  const element = h(".rp-tile", {}, canvas, bar, readout);
  return {
    element,
    paint(picture, marks = {}) {
      if (canvas.width !== picture.width || canvas.height !== picture.height) {
        canvas.width = picture.width;
        canvas.height = picture.height;
        element.style.setProperty("--rp-aspect", picture.width / picture.height);
      }
      const context = canvas.getContext("2d", { alpha: false });
      context.drawImage(picture, 0, 0);
      drawMarks(context, marks);
      canvas.hidden = false;
      const drawn = [marks.targets && "target", marks.path && "path", marks.boxes && "box"];
      canvas.dataset.marks = drawn.filter(Boolean).join(" ");
    },
    clear() {
      canvas.hidden = true;
      canvas.dataset.marks = "";
    },
    describe(tile, cameras, hasDepth) {
      depth.hidden = !hasDepth;
      shown = tile;
      offer(select, cameras.map((name) => [name, name]), tile.camera);
      depth.setAttribute("aria-pressed", tile.depth);
      canvas.setAttribute("aria-label", `The ${tile.camera} camera`);
      canvas.classList.toggle("rp-orbits", tile.camera === "free");
      caption.textContent = tile.caption;
      enlarge.hidden = Boolean(tile.caption);
      updateReadout();
      probe();
    },
    showProbe(text) {
      probed = text;
      updateReadout();
    },
  };
}

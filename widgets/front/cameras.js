// The view of `Cameras`. Each frame is acknowledged once painted, which paces the kernel.
import { arrange, h, jpeg, mount, throttled } from "./dom.js";
import { makeTile } from "./tile.js";
import { makeTimeline } from "./timeline.js";

const SIZE_STEP = 64;

function render({ model, el }) {
  const send = (message) => model.send(message);
  const tiles = [0, 1].map((index) => makeTile(index, send));
  const timeline = makeTimeline(send);
  const grid = h(".rp-tiles");
  const root = h(".rp-cameras.rp-waiting", {}, grid, timeline.element);
  const showTiles = (count) => arrange(grid, tiles.slice(0, count).map((tile) => tile.element));
  let painted = 0;
  let pixels = 0;

  async function frame(message, buffers) {
    const pictures = await Promise.all(buffers.map((buffer) => createImageBitmap(jpeg(buffer))));
    if (message.number > painted) {
      painted = message.number;
      showTiles(pictures.length);
      message.tiles.forEach((tile, index) => {
        tiles[index].paint(pictures[index], tile.marks);
        tiles[index].describe(tile, message.cameras);
      });
      timeline.show(message.timeline);
      root.classList.remove("rp-waiting");
      Object.assign(root.dataset, { frame: painted, position: message.timeline.position });
      send({ type: "taken", number: painted });
      measure();
    }
    pictures.forEach((picture) => picture.close());
  }

  const measure = throttled(200, () => {
    const wanted = Math.ceil((tiles[0].element.clientWidth * devicePixelRatio) / SIZE_STEP);
    if (painted && wanted && wanted * SIZE_STEP !== pixels) {
      pixels = wanted * SIZE_STEP;
      send({ type: "size", pixels });
    }
  });
  const resizing = new ResizeObserver(measure);
  resizing.observe(tiles[0].element);

  showTiles(model.get("posters").length || 2);
  model.get("posters").forEach((src, index) => {
    const poster = h("img", { onload: () => painted || tiles[index].paint(poster), src });
  });
  const probe = (message) => tiles[message.index].answer(message.text);
  const unmount = mount(model, el, root, { frame, probe });
  return () => {
    timeline.halt();
    resizing.disconnect();
    unmount();
  };
}

export default { render };

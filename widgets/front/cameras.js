// The view of `Cameras`. The kernel sends no more frames until it hears that earlier ones came.
import { arrange, h, jpeg, mount } from "./dom.js";
import { makeTile } from "./tile.js";
import { makeTimeline } from "./timeline.js";

const TELL_EVERY = 6;

function render({ model, el }) {
  const send = (message) => model.send(message);
  const tiles = [0, 1].map((index) => makeTile(index, send));
  let [received, told] = [0, 0];
  const timeline = makeTimeline((message) => {
    send(message.type === "seek" ? { ...message, taken: (told = received) } : message);
  });
  const grid = h(".rp-tiles");
  const root = h(".rp-cameras.rp-waiting", {}, grid, timeline.element);
  const showTiles = (count) => arrange(grid, tiles.slice(0, count).map((tile) => tile.element));
  let painted = 0;

  async function frame(message, buffers) {
    received = message.number;
    timeline.show(message.timeline);
    if (received - told >= (message.fine ? 1 : TELL_EVERY)) send({ type: "taken", number: (told = received) });
    const pictures = await Promise.all(buffers.map((buffer) => createImageBitmap(jpeg(buffer))));
    if (message.number > painted) {
      painted = message.number;
      showTiles(pictures.length);
      message.tiles.forEach((tile, index) => {
        tiles[index].paint(pictures[index], tile.marks);
        tiles[index].describe(tile, message.cameras);
      });
      root.classList.remove("rp-waiting");
      const state = message.tiles.map((tile) => tile.state).join(" ");
      Object.assign(root.dataset, { frame: painted, state, fine: message.fine });
    }
    pictures.forEach((picture) => picture.close());
  }

  showTiles(model.get("posters").length || 2);
  model.get("posters").forEach((src, index) => {
    const poster = h("img", { src });
    poster.onload = () => {
      if (!painted) tiles[index].paint(poster);
    };
  });
  const probe = (message) => tiles[message.index].answer(message.text);
  const unmount = mount(model, el, root, { frame, probe });
  return () => {
    timeline.halt();
    unmount();
  };
}

export default { render };

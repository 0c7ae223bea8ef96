// The view of `Cameras`. It acknowledges frames, and the kernel slows down if it falls behind.
import { arrange, h, jpeg, mount } from "./dom.js";
import { makeTile } from "./tile.js";
import { makeTimeline } from "./timeline.js";

const ACKNOWLEDGE_EVERY = 6; // Draft frames. It must be under `_IN_FLIGHT` in frame_streamer.py.
const LOADING = "Loading the scene…";

function render({ model, el }) {
  const send = (message) => model.send(message);
  const tiles = [0, 1].map((index) => makeTile(index, send));
  let received = 0;
  let receivedEpisode = null;
  let acknowledged = 0;
  const timeline = makeTimeline((message) => {
    if (message.type !== "seek") return send(message);
    acknowledged = received; // A seek carries the acknowledgement, which saves a message.
    send({ ...message, taken: received });
  });
  const grid = h(".rp-tiles");
  const notice = h(".rp-loading", { role: "status", hidden: true });
  const root = h(".rp-cameras.rp-waiting", {}, h(".rp-screen", {}, grid, notice), timeline.element);
  const showTiles = (count) => arrange(grid, tiles.slice(0, count).map((tile) => tile.element));
  let painted = 0;
  let episode = null; // That of the picture on show. Null for a poster, or no picture.

  function announce(text) {
    notice.textContent = text;
    notice.hidden = !text;
  }

  /** Say that the scene is loading, and take down any picture of another episode. */
  function loading(message) {
    if (message.episode === episode) return;
    announce(LOADING);
    if (message.episode !== receivedEpisode) painted = received; // Drop a frame that is being decoded.
    if (episode === null && model.get("posters").length) return;
    episode = null;
    tiles.forEach((tile) => tile.clear());
    root.classList.add("rp-waiting");
    for (const name of ["frame", "state", "fine"]) delete root.dataset[name];
  }

  async function frame(message, buffers) {
    received = message.number;
    receivedEpisode = message.episode;
    timeline.show(message.timeline);
    if (received - acknowledged >= (message.fine ? 1 : ACKNOWLEDGE_EVERY)) {
      acknowledged = received;
      send({ type: "taken", number: received });
    }
    const pictures = await Promise.all(buffers.map((buffer) => createImageBitmap(jpeg(buffer))));
    if (message.number > painted) {
      painted = message.number;
      episode = message.episode;
      announce("");
      showTiles(pictures.length);
      message.tiles.forEach((tile, index) => {
        tiles[index].paint(pictures[index], tile.marks);
        tiles[index].describe(tile, message.cameras, !message.no_depth.includes(tile.camera));
      });
      root.classList.remove("rp-waiting");
      const state = message.tiles.map((tile) => tile.state).join(" ");
      Object.assign(root.dataset, { frame: painted, state, fine: message.fine });
    }
    pictures.forEach((picture) => picture.close());
  }

  showTiles(model.get("posters").length || 2);
  if (!model.get("posters").length) announce(LOADING);
  model.get("posters").forEach((src, index) => {
    const poster = h("img", { src });
    poster.onload = () => {
      if (episode === null && model.get("posters").includes(src)) tiles[index].paint(poster);
    };
  });
  const probe = (message) => tiles[message.index].showProbe(message.text);
  const unavailable = () => episode === null && announce("The scene could not be drawn.");
  const unmount = mount(model, el, root, { frame, loading, unavailable, probe, events: timeline.showEvents });
  return () => {
    timeline.close();
    unmount();
  };
}

export default { render };

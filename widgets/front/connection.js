// The dashboard's WebSocket, which reconnects until the server says that it has stopped.

const SILENCE_MS = 10000; // Several times `_HEARTBEAT_S` in websocket_sync.py.
const RETRY_MS = [250, 500, 1000, 2000]; // The last one repeats.

/**
 * Connect to the server that served this page, and return a function that sends it a message.
 *
 * `onMessage` gets each message with its binary buffers. `onLost` is called when the connection
 * drops, with true if that is because the server has stopped.
 */
export function connect(onMessage, onLost) {
  const address = new URL(location.href);
  address.protocol = address.protocol.replace("http", "ws");
  address.pathname = address.pathname.replace(/\/?$/, "/socket");
  address.hash = "";
  let socket = null;
  let failures = 0;
  let silence = null;

  function hangUp(stopped) {
    clearTimeout(silence);
    socket.onclose = socket.onmessage = null;
    socket.close();
    onLost(stopped);
    if (!stopped) setTimeout(open, RETRY_MS[Math.min(failures++, RETRY_MS.length - 1)]);
  }

  function expectMessage() {
    clearTimeout(silence);
    silence = setTimeout(() => hangUp(false), SILENCE_MS);
  }

  function open() {
    const buffers = []; // Binary data arrives just before the message that it belongs to.
    socket = new WebSocket(address);
    socket.binaryType = "arraybuffer";
    socket.onclose = () => hangUp(false);
    socket.onmessage = ({ data }) => {
      failures = 0;
      expectMessage();
      if (typeof data !== "string") return buffers.push(data);
      const message = JSON.parse(data);
      if (message.stopped) hangUp(true);
      else onMessage(message, buffers.splice(0));
    };
    expectMessage();
  }

  open();
  return (message) => socket.send(JSON.stringify(message));
}

// The dashboard's page: views for the panel's few kinds of widget. It talks to websocket_sync.py.
import { connect } from "./connection.js";
import { arrange, h } from "./dom.js";

const models = new Map();
const frame = document.querySelector("fieldset"); // Disabling it disables every control inside.
const sheets = new Set();
let connected = false;

/** The part of Jupyter's widget model API that the views use. */
class Model {
  state = {};
  handlers = new Map();
  unsent = {}; // What was being typed when the connection dropped.

  constructor(id) {
    this.id = id;
  }
  get(key) {
    return this.state[key];
  }
  on(event, handler) {
    this.handlers.set(event, [...(this.handlers.get(event) ?? []), handler]);
  }
  off(event, handler) {
    this.handlers.set(event, this.handlers.get(event).filter((other) => other !== handler));
  }
  emit(event, ...values) {
    this.handlers.get(event)?.forEach((handler) => handler(...values));
  }
  /** Call `handler` with a value now, and whenever it changes. */
  bind(key, handler) {
    this.on(`change:${key}`, () => handler(this.get(key)));
    handler(this.get(key));
  }
  send(content) {
    this.post({ content });
  }
  save(state) {
    Object.assign(this.state, state);
    if (!connected) Object.assign(this.unsent, state);
    this.post({ state });
  }
  post(message) {
    if (connected) sendToServer({ id: this.id, ...message });
  }
}

function field(model, input) {
  model.bind("description", (name) => input.setAttribute("aria-label", name));
  model.bind("disabled", (disabled) => (input.disabled = disabled));
  return h("", {}, input);
}

function textField(model, input) {
  input.onchange = () => model.save({ value: input.value });
  input.onkeypress = (event) => {
    if (event.key === "Enter") model.send({ event: "submit" });
  };
  model.bind("value", (value) => (input.value = value));
  model.bind("placeholder", (hint) => (input.placeholder = hint));
  return field(model, input);
}

const VIEWS = {
  BoxModel(model) {
    const box = h("");
    model.bind("children", (ids) => arrange(box, ids.map(viewOf)));
    return box;
  },
  HTMLModel(model) {
    const label = h("");
    const parse = (html) => new DOMParser().parseFromString(html, "text/html").body.textContent;
    model.bind("value", (html) => (label.textContent = parse(html))); // It is only escaped text.
    return label;
  },
  ButtonModel(model) {
    const button = h("button", { onclick: () => model.send({ event: "click" }) });
    model.bind("description", (text) => (button.textContent = text));
    model.bind("disabled", (disabled) => (button.disabled = disabled));
    return button;
  },
  TextModel: (model) => textField(model, h("input", { type: "text" })),
  TextareaModel: (model) => textField(model, h("textarea")),
  DropdownModel(model) {
    const select = h("select", { onchange: () => model.save({ index: select.selectedIndex }) });
    const choose = () => (select.selectedIndex = model.get("index") ?? -1);
    model.bind("_options_labels", (labels) => {
      select.replaceChildren(...labels.map((label) => h("option", {}, label)));
      choose();
    });
    model.bind("index", choose);
    return field(model, select);
  },
  AnyModel(model) {
    const el = h("");
    const source = new Blob([model.get("_esm")], { type: "text/javascript" });
    const css = model.get("_css");
    if (css && !sheets.has(css)) document.head.append(h("style", {}, css));
    sheets.add(css);
    import(URL.createObjectURL(source)).then((module) => {
      let remove = null;
      model.removeView = () => remove?.();
      model.renderView = () => {
        el.replaceChildren();
        remove = module.default.render({ model, el });
      };
      model.renderView();
    });
    return el;
  },
};

function viewOf(id) {
  const model = models.get(id);
  if (!model.view) {
    const view = (model.view = VIEWS[model.get("_model_name")](model));
    model.bind("_dom_classes", (classes) => (view.className = classes.join(" ")));
    model.bind("tooltip", (tip) => (view.title = tip ?? ""));
  }
  return model.view;
}

/** Show the widgets, once all their state has arrived. Views that were there before start afresh. */
function begin(root) {
  for (const model of models.values()) model.removeView?.();
  connected = true;
  for (const model of models.values()) {
    if (Object.keys(model.unsent).length) model.save(model.unsent);
    model.unsent = {};
    model.renderView?.();
  }
  arrange(frame, [viewOf(root)]);
  showConnection("connected");
}

function receive({ id, root, state, content, closed }, buffers) {
  if (root) return begin(root);
  if (!id) return; // A heartbeat.
  if (!models.has(id)) models.set(id, new Model(id));
  const model = models.get(id);
  if (closed) {
    model.removeView?.();
    model.view?.remove();
    return models.delete(id);
  }
  if (content) return model.emit("msg:custom", content, buffers);
  const changed = Object.keys(state).filter((key) => state[key] !== model.get(key) && !(key in model.unsent));
  changed.forEach((key) => (model.state[key] = state[key]));
  changed.forEach((key) => model.emit(`change:${key}`));
}

function showConnection(state) {
  if (state !== "connected") document.activeElement?.blur(); // A text box then hands over its text.
  document.body.dataset.connection = state;
  frame.disabled = state !== "connected";
  for (const notice of document.querySelectorAll(".rp-connection")) notice.hidden = notice.id !== state;
}

const sendToServer = connect(receive, (stopped) => {
  connected = false;
  showConnection(stopped ? "stopped" : "disconnected");
});

// Small helpers for the views. Strings only ever become text nodes and properties, never markup.

/** Make an element from "tag.class". `props` are properties, or attributes if they have a dash. */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(props)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Make a button. `classes` is written as in a selector: ".a.b". */
export function button(text, title, onclick, classes = "") {
  return h(`button.rp-button${classes}`, { type: "button", title, onclick }, text);
}

/** Set a select's [value, label] options. Unchanged ones are not rebuilt, as it may be open. */
export function offer(select, pairs, value) {
  if (select.dataset.offers !== JSON.stringify(pairs)) {
    select.dataset.offers = JSON.stringify(pairs);
    select.replaceChildren(...pairs.map(([value, label]) => h("option", { value }, label)));
  }
  if (select.value !== value) select.value = value;
}

/** Make `children` the children of `parent`, without moving those that are in place. */
export function arrange(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/** Return a function that calls `job` at once, then at most every `ms`, with the latest arguments. */
export function throttled(ms, job) {
  let waiting = false;
  let latest = null;
  const run = () => {
    waiting = latest !== null;
    if (!waiting) return;
    const values = latest;
    latest = null;
    setTimeout(run, ms);
    job(...values);
  };
  return (...values) => {
    latest = values;
    if (!waiting) run();
  };
}

/** Wrap a message's buffer as a JPEG blob. */
export function jpeg(buffer) {
  return new Blob([buffer], { type: "image/jpeg" });
}

/**
 * Put a view on the page, and return a function that disconnects it.
 *
 * It sends "hello" when it first scrolls into sight, and the kernel answers with its content. That
 * also restores it after a reload. `handlers` maps the type of a kernel's message to a function.
 */
export function mount(model, el, root, handlers) {
  const dismiss = () => model.send({ type: "dismiss" });
  const errorText = h(".rp-error-text");
  const error = h(".rp-error", { role: "alert" }, errorText, button("Dismiss", "", dismiss, ".rp-dismiss"));
  const showError = () => {
    errorText.textContent = model.get("error");
    error.hidden = !errorText.textContent;
  };
  const receive = (message, buffers) => handlers[message.type]?.(message, buffers ?? []);
  let greeted = false;
  const sight = new IntersectionObserver((entries) => {
    if (greeted || !entries.some((entry) => entry.isIntersecting)) return;
    greeted = true;
    model.send({ type: "hello" });
  });
  root.classList.add("rp", "mathjax_ignore", "tex2jax_ignore");
  // Stop the notebook from taking the arrow keys and Enter. Keys with a modifier still reach it.
  root.onkeydown = (event) => {
    if (!(event.ctrlKey || event.metaKey || event.altKey || event.shiftKey)) event.stopPropagation();
  };
  root.prepend(error);
  el.classList.add("rp-part");
  el.append(root);
  showError();
  model.on("change:error", showError);
  model.on("msg:custom", receive);
  sight.observe(root);
  return () => {
    sight.disconnect();
    model.off("change:error", showError);
    model.off("msg:custom", receive);
    if (greeted) model.send({ type: "bye" });
  };
}

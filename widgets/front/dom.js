// Small helpers for the views. Strings only ever become text nodes and properties, never markup.

/** An element. `props` are its properties, or attributes if their names have a dash. */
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

export function button(text, title, onclick, classes = "") {
  return h(`button.rp-button${classes}`, { type: "button", title, onclick }, text);
}

/** Give a select these [value, label] pairs. One that has them is left alone: it may be open. */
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

/** A function that calls `job` at once, then at most every `ms`, with the latest arguments. */
export function throttled(ms, job) {
  let resting = false;
  let latest = null;
  const run = () => {
    resting = latest !== null;
    if (!resting) return;
    const values = latest;
    latest = null;
    setTimeout(run, ms);
    job(...values);
  };
  return (...values) => {
    latest = values;
    if (!resting) run();
  };
}

export function jpeg(buffer) {
  return new Blob([buffer], { type: "image/jpeg" });
}

/**
 * Put a part on the page. It greets the kernel once it is in sight, which is also how it comes back
 * after a reload. `handlers` take the kernel's messages by type. Returns the undoing.
 */
export function mount(model, el, root, handlers) {
  const dismiss = () => model.send({ type: "dismiss" });
  const error = h(".rp-error", { role: "alert", title: "Click to dismiss", onclick: dismiss });
  const showError = () => {
    error.textContent = model.get("error");
    error.hidden = !error.textContent;
  };
  const receive = (message, buffers) => handlers[message.type]?.(message, buffers ?? []);
  let greeted = false;
  const sight = new IntersectionObserver((entries) => {
    if (greeted || !entries.some((entry) => entry.isIntersecting)) return;
    greeted = true;
    model.send({ type: "hello" });
  });
  root.classList.add("rp", "mathjax_ignore", "tex2jax_ignore");
  // A notebook would take the arrow keys and Enter for itself. It keeps those with a modifier.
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

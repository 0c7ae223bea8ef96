// The script of `StandIn`, which has no view. It uses JupyterLab's notebook model, where there is one.

/** Return the outputs of the notebook that are a stand-in's, each as its list and its index there. */
function outputsOf(manager, id) {
  const found = [];
  for (const { outputs } of manager.context?.model?.cells ?? []) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      if (outputs.get(index).metadata?.rpent_stand_in === id) found.push([outputs, index]);
    }
  }
  return found;
}

function initialize({ model }) {
  const manager = model.widget_manager;

  // A reloaded page has forgotten which outputs the kernel may update, so they are updated here.
  model.on("msg:custom", ({ id, html }) => {
    for (const [outputs, index] of outputsOf(manager, id)) {
      const output = outputs.get(index).toJSON();
      if (output.data["text/html"] !== html) outputs.set(index, { ...output, data: { ...output.data, "text/html": html } });
    }
  });
  model.send({});

  // ipywidgets marks its widgets as disconnected on a restart, but not on a shutdown.
  const kernel = manager.kernel;
  const disconnect = () => manager.disconnect?.();
  kernel?.disposed?.connect(disconnect);
  return () => kernel?.disposed?.disconnect(disconnect);
}

export default { initialize };

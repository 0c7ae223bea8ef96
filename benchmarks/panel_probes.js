// Stopwatches for panel.py. They run in the page, so that they count all that a person waits for.

function onFrame(panel, handler) {
  const cameras = panel.querySelector(".rp-cameras");
  const observer = new MutationObserver(() => handler(cameras, observer));
  observer.observe(cameras, { attributeFilter: ["data-frame"] });
  return observer;
}

/** Click, and return the milliseconds until a frame shows another state, not just other marks. */
globalThis.clickToFrame = (panel, target) =>
  new Promise((resolve) => {
    const before = panel.querySelector(".rp-cameras").dataset.state;
    const began = performance.now();
    onFrame(panel, (cameras, observer) => {
      if (cameras.dataset.state === before) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - began));
    });
    target.click();
  });

/** Drag the slider from end to end in `ms`, and return the distinct states shown per second. */
globalThis.scrub = async (panel, ms) => {
  const slider = panel.querySelector("input[type=range]");
  const seen = new Set();
  const observer = onFrame(panel, (cameras) => seen.add(cameras.dataset.state));
  const began = performance.now();
  while (performance.now() - began < ms) {
    slider.value = (slider.max * (performance.now() - began)) / ms;
    slider.dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
  }
  observer.disconnect();
  return seen.size / ((performance.now() - began) / 1000);
};

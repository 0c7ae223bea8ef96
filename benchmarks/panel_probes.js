// Stopwatches for panel.py. They run in the page, so that they count all that a person waits for.

function onFrame(panel, handler) {
  const cameras = panel.querySelector(".rp-cameras");
  const observer = new MutationObserver(() => handler(cameras, observer));
  observer.observe(cameras, { attributeFilter: ["data-frame"] });
  return observer;
}

/** Milliseconds until a frame shows another state. One with only other marks doesn't count. */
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

/** The states shown in a second, while the slider is dragged from end to end. */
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

// Shows markup from one of the kernel's templates, which escape all text.
export default {
  render({ model, el }) {
    el.innerHTML = model.get("html");
  },
};

// This widget carries the style sheets of the standard widgets, and the typing that they lack.
const INDENT = "    ";
const SETTLE_MS = 400;
const FIELD = ".rp-controls :is(input, textarea)";
const EDITOR = ".rp-controls .rp-source textarea";
const INSTALLED = Symbol.for("rpent_nb.typing");

/** Replace a range of an editor's text, in a way that Undo knows of. */
function replace(editor, start, end, text) {
  editor.setSelectionRange(start, end);
  editor.ownerDocument.execCommand(text ? "insertText" : "delete", false, text);
}

/** Indent or outdent the selected lines. With no selection, indenting goes to the next tab stop. */
function indent(editor, outwards) {
  const { value, selectionStart: from, selectionEnd: to } = editor;
  const start = from && value.lastIndexOf("\n", from - 1) + 1;
  if (from === to && !outwards) return replace(editor, from, to, INDENT.slice((from - start) % INDENT.length));
  const lineEnd = value.indexOf("\n", to > from ? to - 1 : to);
  const end = lineEnd < 0 ? value.length : lineEnd;
  const lines = value.slice(start, end);
  const moved = outwards ? lines.replace(/^( {1,4}|\t)/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
  if (moved === lines) return;
  replace(editor, start, end, moved);
  const caret = Math.max(start, from + moved.length - lines.length);
  editor.setSelectionRange(...(from === to ? [caret, caret] : [start, start + moved.length]));
}

/** Move the focus to the control after an editor. The message box always comes later. */
function leave(editor) {
  const all = [...editor.closest(".rp-controls").querySelectorAll("button, input, select, textarea")];
  all.slice(all.indexOf(editor) + 1).find((next) => !next.disabled && next.offsetParent)?.focus();
}

function onKey(event) {
  if (!event.target.matches?.(EDITOR) || event.ctrlKey || event.altKey || event.metaKey || event.isComposing) return;
  if (event.key === "Tab") indent(event.target, event.shiftKey);
  else if (event.key === "Escape") leave(event.target);
  else return;
  event.preventDefault();
  event.stopImmediatePropagation(); // A notebook has shortcuts on these keys.
}

function install(page) {
  const timers = new WeakMap();
  const cancel = ({ target }) => clearTimeout(timers.get(target));
  // A field sends its text when it loses focus. Send it after a pause in the typing too, so that
  // the picture and the notes show what a button will do before it is pressed.
  const sendSoon = ({ target }) => {
    if (!target.matches?.(FIELD)) return;
    cancel({ target });
    timers.set(target, setTimeout(() => target.dispatchEvent(new Event("change", { bubbles: true })), SETTLE_MS));
  };
  page.addEventListener("keydown", onKey, true);
  page.addEventListener("input", sendSoon, true);
  page.addEventListener("change", cancel, true);
  page.addEventListener("focusin", ({ target }) => target.matches?.(EDITOR) && (target.spellcheck = false), true);
}

export default {
  render() {
    if (!window[INSTALLED]) install(window);
    window[INSTALLED] = true;
  },
};

// The box in which a comment on a line is written. Until the comment is added, the browser keeps it as a draft,
// which survives a redrawn diff and a closed tab.
import { byId, toast } from "./dom.js";

const prefix = `comment/${byId("review").dataset.task}/`;
const lineId = (spot) => `${spot.side}-${spot.line}-${spot.file}`;
const keyOf = (spot) => prefix + (spot.replaces || lineId(spot));
const drafts = () => Object.keys(localStorage).filter((key) => key.startsWith(prefix)).map((key) => JSON.parse(localStorage[key]));
const codeAt = (button) => button.closest("tr").lastElementChild.textContent;
const opened = new Map();

// Under its line if that still reads the same, or else at the top of its file, or of the page if the file has gone.
function holderFor(spot) {
  const [edited, button] = [byId(`comment-${spot.replaces}`), byId(lineId(spot))];
  if (edited) return edited.parentElement;
  if (button && codeAt(button) === spot.code) {
    const row = button.closest("tr");
    if (!row.nextElementSibling?.matches(".notes")) row.insertAdjacentHTML("afterend", '<tr class="notes"><td colspan="3"></td></tr>');
    return row.nextElementSibling.firstElementChild;
  }
  const isListed = document.querySelector(`#file-list [data-file="${spot.file}"]`);
  return byId(`f-${spot.file}`)?.querySelector(".loose") ?? (isListed ? null : byId("panel"));
}

function show(spot) {
  const id = `write-${spot.replaces || lineId(spot)}`;
  const holder = !byId(id) && holderFor(spot);
  if (!holder) return byId(id);
  const form = byId("editor").content.firstElementChild.cloneNode(true);
  for (const name of ["path", "side", "line", "code", "replaces", "text"]) form.elements[name].value = spot[name] ?? "";
  const box = form.elements.text;
  const label = form.querySelector("label");
  box.id = label.htmlFor = id;
  label.textContent = `Your comment on ${spot.side === "old" ? "removed " : ""}line ${spot.line}${holder.id === "panel" ? ` of ${spot.path}` : ""}`;
  if (spot.replaces) form.querySelector(".primary").textContent = "Save comment";
  const edited = byId(`comment-${spot.replaces}`);
  if (edited) edited.hidden = true;

  const close = () => {
    localStorage.removeItem(keyOf(spot));
    opened.delete(keyOf(spot));
    byId(id)?.form.remove();
    if (edited) edited.hidden = false;
    if (holder.matches("td:empty")) holder.parentElement.remove();
    byId(lineId(spot))?.focus({ preventScroll: true });
  };
  box.addEventListener("input", () => {
    spot.text = box.value;
    spot.text ? localStorage.setItem(keyOf(spot), JSON.stringify(spot)) : localStorage.removeItem(keyOf(spot));
  });
  box.addEventListener("keydown", ({ key }) => key === "Escape" && !box.value && close());
  form.querySelector("[data-cancel]").addEventListener("click", close);
  form.addEventListener("sent", close);
  opened.set(keyOf(spot), spot);
  holder[holder.id === "panel" ? "prepend" : "append"](form);
  return box;
}

function spotIn(element, fields) {
  const { file, path } = element.closest(".file").dataset;
  return { file, path, ...fields };
}

export function openEditor(button) {
  if (byId("closed")) return toast("No agent can work on this task any more, so it takes no comments.");
  const [side, line] = button.id.split("-");
  show(spotIn(button, { side, line, code: codeAt(button) })).focus();
}

export function restoreEditors() {
  for (const spot of [...opened.values(), ...drafts()]) show(spot);
}

document.addEventListener("click", ({ target }) => {
  const comment = target.closest("[data-edit]")?.closest(".comment");
  if (comment) {
    const { side, number: line, code, comment: replaces } = comment.dataset;
    show(spotIn(comment, { side, line, code, replaces, text: comment.querySelector(".words").textContent })).focus();
  }
  if (target.closest("#open-send")) {
    const places = drafts().map((spot) => `${spot.path}:${spot.line}`);
    byId("half-written").textContent = `You haven't added what you wrote at ${places.join(", ")}, so it won't be sent.`;
    byId("half-written").hidden = !places.length;
  }
});

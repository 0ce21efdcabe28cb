// What every page does: forms, drafts, keys, the theme and times. Pages work without it, but stand still.
import { all, byId, explain, isTyping, post, toast } from "./dom.js";
import { follow, refresh } from "./live.js";

function span(seconds) {
  if (seconds < 60) return `${Math.max(Math.floor(seconds), 0)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 86400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86400)}d`;
}

function tellTimes() {
  for (const time of all("time[data-as='ago'], time[data-as='for']")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const ago = seconds < 60 ? "just now" : seconds < 14 * 86400 ? `${span(seconds)} ago` : time.textContent;
    const text = time.dataset.as === "for" ? span(seconds) : ago;
    if (time.textContent !== text) time.textContent = text;
  }
}

function dress() {
  tellTimes();
  for (const box of all("[data-draft]")) {
    const draft = sessionStorage.getItem(box.dataset.draft);
    if (draft !== null && draft !== box.value) box.value = draft;
  }
}

async function send(form, submitter) {
  const fields = new FormData(form, submitter);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  const otherAction = submitter?.getAttribute("formaction");
  form.querySelector(".refusal")?.remove();
  const { refusal, location: next } = await post(otherAction ?? form.getAttribute("action"), body);
  if (refusal) {
    explain(form, refusal);
    return refresh();
  }
  if (!otherAction) {
    for (const box of form.querySelectorAll("[data-draft]")) {
      sessionStorage.removeItem(box.dataset.draft);
      box.value = "";
    }
    if (form.matches(":popover-open")) form.hidePopover();
    form.dispatchEvent(new Event("sent"));
  }
  // A decision that is made on the board stays there.
  const here = location.pathname;
  const isHere = here === next || (next !== "/ui" && here.startsWith(`${next}/`));
  if (isHere || form.closest("#waiting")) return refresh();
  location.assign(next);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if ((event.submitter?.formMethod || form.method) !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || event.submitter?.ariaDisabled) return;
  form.ariaBusy = "true";
  try {
    await send(form, event.submitter);
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.dataset.draft) sessionStorage.setItem(target.dataset.draft, target.value);
});

document.addEventListener("click", async (event) => {
  const { target } = event;
  if (event.detail > 1 && target.closest("button")?.form?.method === "post") {
    event.preventDefault(); // the first click has acted, and another button may be here by now
  } else if (target.closest("#theme")) {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    document.cookie = `coda-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  } else if (target.closest("[data-copy]")) {
    await navigator.clipboard.writeText(target.closest(".command").querySelector("code").textContent);
    toast("Copied.");
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    const button = [...(target.form?.querySelectorAll("button:not([type=button])") ?? [])].at(-1);
    return button ? button.click() : target.form?.requestSubmit();
  }
  const typing = isTyping(target);
  if (typing && key === "Escape" && !target.closest(":popover-open")) return target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || target.closest("form:popover-open")) return;
  const bound = all("[data-key]").find((element) => element.dataset.key === key);
  if ((key === "j" || key === "k") && !byId("review")) {
    const items = all("[data-item]");
    items[Math.max(items.indexOf(document.activeElement) + (key === "j" ? 1 : -1), 0)]?.focus();
  } else if (bound) {
    event.preventDefault();
    bound.matches("a, button") ? bound.click() : bound.focus();
  } else if (key === "n") {
    location.assign("/ui#request");
  } else if (key === "/" && !document.querySelector("#file-list a")) {
    event.preventDefault();
    location.assign("/ui#find");
  }
});

follow();
document.addEventListener("redrawn", dress);
dress();
setInterval(() => document.hidden || tellTimes(), 1000);
if (!location.hash) document.querySelector(".wanted")?.scrollIntoView();

// What every page does: forms, drafts, keys, the theme and times. Pages work without it, but stand still.
import { follow, refresh } from "./live.js";

const all = (selector) => [...document.querySelectorAll(selector)];

function toast(text) {
  const box = document.getElementById("toast");
  box.textContent = text;
  box.showPopover();
  clearTimeout(box.timer);
  box.timer = setTimeout(() => box.hidePopover(), 2000 + 60 * text.length);
}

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
  for (const box of all("[data-draft]")) box.value = sessionStorage.getItem(box.dataset.draft) ?? box.value;
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const response = await fetch(form.getAttribute("action"), { method: "POST", body });
  const answer = await response.json();
  if (!response.ok) {
    toast(`${answer.error} ${answer.fix}`.replaceAll("`", ""));
    return refresh();
  }
  for (const box of form.querySelectorAll("[data-draft]")) {
    sessionStorage.removeItem(box.dataset.draft);
    box.value = "";
  }
  if (form.matches(":popover-open")) form.hidePopover();
  const here = location.pathname;
  if (here === answer.location || here.startsWith(`${answer.location}/`)) return refresh();
  location.assign(answer.location);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form, event.submitter).catch(() => toast("The bot didn't answer. Run codabot start, and try again."));
  form.ariaBusy = null;
});

document.addEventListener("input", ({ target }) => {
  if (target.dataset.draft) sessionStorage.setItem(target.dataset.draft, target.value);
});

document.addEventListener("click", async ({ target }) => {
  if (target.closest("#theme")) {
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
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form?.requestSubmit();
  const typing = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  if (typing && key === "Escape" && !target.closest("[popover]")) return target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const bound = all("[data-key]").find((element) => element.dataset.key === key);
  if (key === "j" || key === "k") {
    const items = all("[data-item]");
    items[Math.max(items.indexOf(document.activeElement) + (key === "j" ? 1 : -1), 0)]?.focus();
  } else if (bound) {
    event.preventDefault();
    bound.matches("a, button") ? bound.click() : bound.focus();
  } else if (key === "n") {
    location.assign("/ui#request");
  }
});

follow(dress);
dress();
setInterval(() => document.hidden || tellTimes(), 1000);
if (!location.hash) document.querySelector(".wanted")?.scrollIntoView();

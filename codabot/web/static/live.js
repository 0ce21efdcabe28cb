// Keeps a page current: when the bot says that something changed, the page is fetched again, and those of its
// regions that differ are replaced. A hidden tab holds no stream, as a browser allows a host only six.
import { all, byId, explain } from "./dom.js";

const HOLD_MS = 2000;
const drawn = new Map();
const held = new Map();
let streams = [];
let refreshing = null;
let again = false;

// Makes a change to the page, and puts back the focus and the caret.
export function redraw(change) {
  const { id, selectionStart, selectionEnd } = document.activeElement;
  const reopen = change();
  document.dispatchEvent(new Event("redrawn"));
  if (typeof reopen === "function") reopen();
  const focused = id && byId(id);
  if (!focused) return;
  focused.focus({ preventScroll: true });
  if (focused.matches("textarea")) focused.setSelectionRange(selectionStart, selectionEnd);
}

const decisions = (region) => [...region.querySelectorAll("form:has([name=seen], [name=shown])")];
const meaning = (form) => form.getAttribute("action") + [...form.querySelectorAll("[type=hidden]")].map((field) => field.value);

// A button that takes the place of another, such as Approve for a newer plan, doesn't work at once. A click
// that comes so soon was meant for the one before it.
function holdNewButtons(region, fresh) {
  const before = decisions(region).map(meaning);
  const hadButton = decisions(region).some((form) => !form.popover);
  for (const form of decisions(fresh)) {
    const key = meaning(form);
    const isSwapped = form.popover ? byId(form.id)?.matches(":popover-open") : hadButton;
    if (isSwapped && !before.includes(key)) held.set(key, Date.now() + HOLD_MS);
    const wait = held.get(key) - Date.now();
    if (!(wait > 0)) continue;
    const button = [...form.querySelectorAll("button")].at(-1);
    button.ariaDisabled = "true";
    setTimeout(() => (button.ariaDisabled = null), wait);
  }
}

// An open sheet stays open. If the task no longer offers it, it can't be sent, but its text can be copied.
function reopen(sheet) {
  if (sheet.isConnected) return;
  const refusal = sheet.querySelector(".refusal")?.textContent;
  if (byId(sheet.id)) {
    byId(sheet.id).showPopover();
    if (refusal) explain(byId(sheet.id), refusal);
    return;
  }
  const hasText = sheet.querySelector("textarea")?.value;
  if (!hasText && !refusal) return;
  document.body.append(sheet);
  sheet.showPopover();
  sheet.querySelector(":scope > .buttons").lastElementChild.disabled = true;
  explain(sheet, `${refusal ?? "The task has moved on."} This was not sent${hasText ? ", so copy what you want to keep" : ""}.`);
  sheet.addEventListener("toggle", ({ newState }) => newState === "closed" && sheet.remove());
}

function replace(region, fresh) {
  const { scrollTop } = region;
  drawn.set(region.id, fresh.innerHTML);
  holdNewButtons(region, fresh);
  for (const fold of region.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${fold.id}`)?.toggleAttribute("open", fold.open);
  }
  region.replaceWith(fresh);
  fresh.scrollTop = scrollTop;
}

async function fetchAgain() {
  const [shown, address] = [document.querySelector("[data-shown]")?.dataset.shown, location.href];
  const response = await fetch(address, { headers: { "Coda-Shown": shown ?? "" } });
  if (!response.ok) return location.reload(); // the server's own page says why
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (address !== location.href) return void (again = true);
  const isSame = (fresh) => (fresh.dataset.shown ? fresh.dataset.shown === shown : fresh.innerHTML === drawn.get(fresh.id));
  const changed = [...page.querySelectorAll("[data-live]")].filter((fresh) => !isSame(fresh));
  document.title = page.title;
  document.body.dataset.stamp = page.body.dataset.stamp;
  if (!changed.length) return;
  const sheet = document.querySelector("form:popover-open");
  redraw(() => {
    for (const fresh of changed) replace(byId(fresh.id), fresh);
    return () => sheet && reopen(sheet);
  });
}

// One fetch at a time, and one more if it was asked for meanwhile.
export async function refresh() {
  if (!document.body.dataset.stamp) return;
  again = true;
  refreshing ??= (async () => {
    try {
      while (again) {
        again = false;
        await fetchAgain();
      }
    } catch (error) {
      if (!(error instanceof TypeError && /fetch|network|load failed/i.test(error.message))) throw error;
      byId("offline").hidden = false;
    } finally {
      refreshing = null;
    }
  })();
  return refreshing;
}

function followLog(log) {
  const stream = new EventSource(`${log.dataset.source}?cursor=${encodeURIComponent(log.dataset.cursor)}`);
  stream.onmessage = ({ data }) => {
    const piece = JSON.parse(data);
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    for (const { kind, text } of piece.lines.slice(-log.dataset.most)) {
      log.append(Object.assign(document.createElement("p"), { className: `${kind}-line`, textContent: text }));
    }
    for (let over = log.childElementCount - log.dataset.most; over > 0; over--) log.firstChild.remove();
    log.dataset.cursor = piece.cursor;
    if (atEnd) log.scrollTop = log.scrollHeight;
  };
  return stream;
}

function connect() {
  for (const stream of streams.splice(0)) stream.close();
  if (document.hidden) return;
  const changes = new EventSource("/ui/changes");
  changes.onmessage = ({ data }) => {
    byId("offline").hidden = true;
    if (data !== document.body.dataset.stamp) refresh();
  };
  changes.onerror = () => (byId("offline").hidden = false);
  streams = byId("log") ? [changes, followLog(byId("log"))] : [changes];
}

export function follow() {
  if (!document.body.dataset.stamp) return;
  for (const region of all("[data-live]:not([data-shown])")) drawn.set(region.id, region.innerHTML);
  byId("log")?.scrollTo(0, 1e9);
  document.addEventListener("visibilitychange", connect);
  connect();
}

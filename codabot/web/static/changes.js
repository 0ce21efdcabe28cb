// The Changes tab: the list of files, diffs that load in place, marks and keys. The address holds all that is
// shown, so a reload, Back and the page's own refresh come to the same place.
import { openEditor, restoreEditors } from "./comments.js";
import { redraw } from "./live.js";
import { all, byId, isTyping, post, toast } from "./dom.js";

const address = byId("review").dataset.address;
const links = () => all("#file-list a");
const linkOf = (id) => document.querySelector(`#file-list a[data-file="${id}"]`);
const cardOf = (id) => byId(`f-${id}`);
const oneAtATime = () => "oneAtATime" in byId("file-list").dataset;
const lineButtons = (within) => [...within.querySelectorAll("td > button")];
const folds = new Map();
let current = null;
let loads = 0;

function setQuery(changes, hash = location.hash, push = false) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    url.searchParams.delete(name);
    for (const one of [value].flat().filter(Boolean)) url.searchParams.append(name, one);
  }
  url.hash = hash;
  if (url.href === location.href) return;
  if (push) history.replaceState({ scrolled: scrollY }, "");
  history[push ? "pushState" : "replaceState"](null, "", url);
}

// The list

function filter() {
  const words = byId("file-filter").value.toLowerCase().split(/\s+/);
  const [unviewed, noted] = [byId("hide-viewed").checked, byId("only-noted").checked];
  for (const link of links()) {
    const path = link.title.toLowerCase();
    const fits = words.every((word) => path.includes(word)) && (!noted || link.querySelector("b"));
    link.hidden = !fits || (unviewed && link.matches(".viewed"));
    if (!oneAtATime()) cardOf(link.dataset.file).hidden = link.hidden;
  }
  for (const folder of all(".folder")) folder.hidden = !folder.querySelector("a:not([hidden])");
  byId("no-match").hidden = links().some((link) => !link.hidden);
  showPosition();
}

function readFilter() {
  const query = new URL(location).searchParams;
  byId("file-filter").value = query.get("q") ?? "";
  byId("hide-viewed").checked = query.has("unviewed");
  byId("only-noted").checked = query.has("noted");
}

function neighbour(step, wanted = () => true) {
  const every = step > 0 ? links() : links().reverse();
  return every.slice(every.indexOf(linkOf(current)) + 1).find((link) => !link.hidden && wanted(link));
}

function showPosition() {
  const [every, here] = [links(), linkOf(current)];
  const listed = every.filter((link) => !link.hidden);
  const entry = listed.includes(here) ? here : listed[0];
  for (const link of every) {
    link.ariaCurrent = link === here ? "true" : null;
    link.tabIndex = link === entry ? 0 : -1;
  }
  const viewed = every.filter((link) => link.matches(".viewed")).length;
  byId("position").textContent = `${listed.indexOf(here) + 1 || "–"} of ${listed.length}`;
  byId("viewed-count").textContent = `${viewed} of ${every.length} viewed`;
  document.querySelector("#bar progress").value = viewed;
  for (const button of all("[data-step]")) button.ariaDisabled = neighbour(+button.dataset.step) ? null : "true";
}

function keepInSight() {
  const [list, link] = [byId("file-list"), linkOf(current)];
  if (!link || link.hidden || !list.offsetParent) return;
  const top = link.offsetTop - list.scrollTop;
  if (top < 30 || top > list.clientHeight - 60) list.scrollTop = link.offsetTop - list.clientHeight / 2;
}

// The diffs

async function load() {
  const number = ++loads;
  byId("panel").ariaBusy = "true";
  const response = await fetch(`${address}/files${location.search}`).catch(() => null);
  const html = response?.ok && (await response.text());
  if (number !== loads) return false;
  byId("panel").ariaBusy = null;
  if (!response) toast("The bot didn't answer. Run codabot start, and try again.");
  else if (!html) location.reload(); // the server's own page says why
  else redraw(() => (byId("panel").innerHTML = html));
  return Boolean(html);
}

function fold(id, open) {
  folds.set(id, open);
  byId(`fold-${id}`).ariaExpanded = open;
}

// `target` is the id of something in the file to go to, such as a finding.
async function go(id, target = `f-${id}`, focus = true) {
  if (byId("files").matches(":popover-open")) byId("files").hidePopover();
  current = id;
  setQuery(oneAtATime() ? { file: id, show: null } : { file: id }, target, oneAtATime() || target !== `f-${id}`);
  showPosition();
  keepInSight();
  if (oneAtATime() && !(await load())) return;
  if (!cardOf(id)) return;
  cardOf(id).hidden = false;
  fold(id, true);
  const note = byId(target)?.matches("[data-stop]") && byId(target);
  (note || cardOf(id)).scrollIntoView({ block: note ? "center" : "start" });
  if (focus) (note || byId(`fold-${id}`)).focus({ preventScroll: true });
}

async function expand(link) {
  const before = link.closest("tr").previousElementSibling?.querySelector("td > button")?.id;
  const card = link.closest(".file").id;
  setQuery({ show: [...new URL(location).searchParams.getAll("show"), link.dataset.show] });
  if (await load()) (byId(before) ?? lineButtons(byId(card))[0])?.focus({ preventScroll: true });
}

async function mark(id, viewed) {
  const box = byId(`viewed-${id}`);
  const draw = (state) => {
    box.checked = state;
    linkOf(id).classList.toggle("viewed", state);
    if (!oneAtATime()) fold(id, !state);
    filter();
  };
  draw(viewed);
  if (viewed && cardOf(id).getBoundingClientRect().top < 0) cardOf(id).scrollIntoView();
  const fields = new URLSearchParams({ file: id, version: box.dataset.version, viewed });
  const { refusal } = await post(`${address}/viewed`, fields);
  if (!refusal) return;
  draw(!viewed);
  toast(refusal);
}

// Only a file that is on the page can be marked, so holding the key down marks none unseen.
function markAndGoOn() {
  if (!cardOf(current) || byId("panel").ariaBusy) return;
  mark(current, true);
  const unviewed = (link) => !link.hidden && !link.matches(".viewed");
  const next = neighbour(1, unviewed) ?? links().find(unviewed);
  next ? go(next.dataset.file) : toast("You have viewed every file in the list.");
}

// The start of each run of changed lines, each finding and comment, and each link to more changes.
function goToStop(step) {
  const isStart = (row) => !row.previousElementSibling?.matches(".added, .removed, .notes");
  const stops = all("#panel :is(.added td > button, .removed td > button, [data-stop])")
    .filter((stop) => stop.offsetParent && (!stop.matches("button") || isStart(stop.closest("tr"))));
  const from = byId("panel").contains(document.activeElement) ? document.activeElement : byId(`fold-${current}`);
  const side = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const next = (step > 0 ? stops : stops.reverse()).find((stop) => from?.compareDocumentPosition(stop) & side);
  if (!next) return stepFile(step);
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "center" });
}

function stepFile(step, focus = true) {
  const link = neighbour(step);
  if (link) go(link.dataset.file, undefined, focus);
}

// After each drawing by the server: one stop for Tab among a file's lines, and what the person had opened.
function dress() {
  if (!linkOf(current) || (oneAtATime() && !byId("panel").ariaBusy)) {
    current = (oneAtATime() ? all("#panel .file")[0] : document.querySelector("#file-list [aria-current]"))?.dataset.file;
  }
  if (oneAtATime() && current) setQuery({ file: current });
  for (const card of all("#panel .file")) {
    const id = card.dataset.file;
    const first = card.querySelector(":is(.added, .removed) td > button") ?? lineButtons(card)[0];
    if (first) first.tabIndex = 0;
    if (folds.has(id) && !oneAtATime()) fold(id, folds.get(id));
    byId(`viewed-${id}`).checked = linkOf(id)?.matches(".viewed");
  }
  filter();
  restoreEditors();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("a[data-file], a[data-show]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    if (link.dataset.file && !linkOf(link.dataset.file)) return; // it is among all the changes only
    event.preventDefault();
    link.dataset.show ? expand(link) : go(link.dataset.file, link.hash.slice(1));
  } else if (target.closest("[data-step]")) {
    stepFile(+target.closest("[data-step]").dataset.step, false);
  } else if (target.closest("#viewed-and-next")) {
    if (event.detail < 2) markAndGoOn();
  } else if (target.closest(".file .name")) {
    fold(target.closest(".file").dataset.file, target.closest(".name").ariaExpanded !== "true");
  } else if (target.matches(".diff tr:not(.gap, .notes) > td:not(:last-child), .diff td > button")) {
    openEditor(target.closest("tr").querySelector("button"));
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.dataset.version) return mark(target.closest(".file").dataset.file, target.checked);
  if (!target.closest(".filter")) return;
  const ticked = (id) => byId(id).checked && "1";
  setQuery({ q: byId("file-filter").value, unviewed: ticked("hide-viewed"), noted: ticked("only-noted") });
  filter();
});

document.addEventListener("focusin", ({ target }) => {
  const card = target.closest("#panel .file");
  if (!card) return;
  if (target.matches("td > button")) for (const line of lineButtons(card)) line.tabIndex = line === target ? 0 : -1;
  if (card.dataset.file === current || oneAtATime()) return;
  current = card.dataset.file;
  showPosition();
});

function onArrow(event, step) {
  const { target } = event;
  const listed = [byId("file-filter"), ...links().filter((link) => !link.hidden)];
  const among = listed.includes(target) ? listed : target.matches("td > button") ? lineButtons(target.closest("table")) : null;
  if (!among) return;
  event.preventDefault();
  among[among.indexOf(target) + step]?.focus();
}

const KEYS = {
  j: () => stepFile(1),
  k: () => stepFile(-1),
  "]": () => goToStop(1),
  "[": () => goToStop(-1),
  v: markAndGoOn,
  "/": () => {
    if (!byId("file-filter").offsetParent) byId("files").showPopover();
    byId("file-filter").select();
  },
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || !links().length || target.closest(".sheet")) return;
  if (key === "ArrowDown" || key === "ArrowUp") return onArrow(event, key === "ArrowDown" ? 1 : -1);
  if (key === "Enter" && target.id === "file-filter") {
    event.preventDefault();
    links().find((link) => !link.hidden)?.click();
  } else if (KEYS[key] && !isTyping(target) && !(key === "v" && event.repeat)) {
    event.preventDefault();
    KEYS[key]();
  }
});

addEventListener("scroll", () => {
  const inSight = (card) => {
    const { top, bottom } = card.getBoundingClientRect();
    return bottom > 130 && top < innerHeight;
  };
  if (oneAtATime() || !cardOf(current) || inSight(cardOf(current))) return;
  current = all("#panel .file").find(inSight)?.dataset.file ?? current;
  showPosition();
}, { passive: true });

addEventListener("popstate", async ({ state }) => {
  readFilter();
  current = new URL(location).searchParams.get("file") ?? current;
  if (oneAtATime()) await load();
  filter();
  keepInSight();
  if (state) scrollTo(0, state.scrolled);
});

byId("files").addEventListener("toggle", keepInSight);
document.addEventListener("redrawn", dress);
readFilter();
dress();
keepInSight();

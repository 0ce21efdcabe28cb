// The board: a search that answers as you type, and a request's files and options.
import { byId, toast } from "./dom.js";
import { refresh } from "./live.js";

const composer = document.querySelector(".composer");
const chooser = byId("attach");
let attached = [];
let typing;

byId("find").addEventListener("input", ({ target }) => {
  const url = new URL(location);
  url.searchParams.delete("offset");
  target.value ? url.searchParams.set("q", target.value) : url.searchParams.delete("q");
  history.replaceState(null, "", url);
  clearTimeout(typing);
  typing = setTimeout(refresh, 150);
});
byId("find").form.addEventListener("submit", (event) => {
  event.preventDefault();
  refresh().then(() => document.querySelector("[data-item]")?.focus());
});

function showAttached() {
  const files = new DataTransfer();
  byId("attached").replaceChildren(...attached.map((file) => {
    files.items.add(file);
    const remove = Object.assign(document.createElement("button"), { type: "button", className: "chip", textContent: `${file.name} ✕` });
    remove.ariaLabel = `Remove ${file.name}`;
    remove.addEventListener("click", () => {
      attached = attached.filter((other) => other !== file);
      showAttached();
      chooser.focus();
    });
    return remove;
  }));
  chooser.files = files.files;
}

function attach(files) {
  const { most, largest } = chooser.dataset;
  for (const file of [...files]) {
    if (file.size > largest) toast(`${file.name} is over ${largest / 1e6} MB, so it isn't attached.`);
    else if (attached.length >= most) toast(`A request takes ${most} files at most, so ${file.name} isn't attached.`);
    else attached.push(file);
  }
  showAttached();
}

composer.addEventListener("sent", () => {
  attached = [];
  showAttached();
});
chooser.addEventListener("change", () => attach(chooser.files));
composer.addEventListener("paste", ({ clipboardData }) => clipboardData.types.includes("text/plain") || attach(clipboardData.files));
composer.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
composer.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
});

// A repo's branches and open tasks are fetched only once they are wanted.
async function loadOptions() {
  if (!byId("options").open) return;
  const repo = composer.elements.repo?.value ?? "";
  if (byId("footing").dataset.repo === repo) return;
  const response = await fetch(`/ui/request-options?${new URLSearchParams({ repo })}`).catch(() => null);
  if (!response?.ok || repo !== (composer.elements.repo?.value ?? "")) return;
  byId("footing").innerHTML = await response.text();
  byId("footing").dataset.repo = repo;
}

// An option that is set stays in sight when the options are closed.
function countOptions() {
  const set = [...byId("options").querySelectorAll("input, select")].filter((one) => (one.type === "checkbox" ? one.checked : one.value));
  byId("options-set").textContent = set.length || "";
}

byId("options").addEventListener("toggle", loadOptions);
composer.addEventListener("input", ({ target }) => {
  if (target.dataset.hint) byId("request").placeholder = target.dataset.hint;
  countOptions();
});
composer.elements.repo?.addEventListener("change", () => {
  byId("footing").replaceChildren();
  delete byId("footing").dataset.repo;
  countOptions();
  loadOptions();
});
attach(chooser.files);
countOptions();

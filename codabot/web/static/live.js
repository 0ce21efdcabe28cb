// Keeps a page current: when the bot says that something changed, the page is fetched again, and those of its
// regions that differ are replaced. A hidden tab holds no stream, as a browser allows a host only six.

const drawn = new Map();
let afterChange = () => {};
let streams = [];
let refreshing = null;
let again = false;

function replace(region, fresh) {
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  const sheet = region.querySelector(":popover-open")?.id;
  drawn.set(region.id, fresh.innerHTML);
  region.replaceWith(fresh);
  if (sheet) document.getElementById(sheet)?.showPopover();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function fetchAgain() {
  const shown = document.querySelector("[data-shown]")?.dataset.shown;
  const response = await fetch(location.href, { headers: { "Coda-Shown": shown ?? "" } });
  if (!response.ok) return location.reload(); // the server's own page says why
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const same = fresh.dataset.shown ? fresh.dataset.shown === shown : fresh.innerHTML === drawn.get(fresh.id);
    if (!same) replace(document.getElementById(fresh.id), fresh);
  }
  document.title = page.title;
  document.body.dataset.stamp = page.body.dataset.stamp;
  afterChange();
}

// One fetch at a time, and one more if it was asked for meanwhile.
export function refresh() {
  again = true;
  refreshing ??= (async () => {
    try {
      while (again) {
        again = false;
        await fetchAgain();
      }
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
  const offline = document.getElementById("offline");
  const changes = new EventSource("/ui/changes");
  changes.onmessage = ({ data }) => {
    offline.hidden = true;
    if (data !== document.body.dataset.stamp) refresh().catch(() => (offline.hidden = false));
  };
  changes.onerror = () => (offline.hidden = false);
  const log = document.getElementById("log");
  streams = log ? [changes, followLog(log)] : [changes];
}

export function follow(whenChanged) {
  if (!document.body.dataset.stamp) return;
  afterChange = whenChanged;
  for (const region of document.querySelectorAll("[data-live]")) drawn.set(region.id, region.innerHTML);
  document.getElementById("log")?.scrollTo(0, 1e9);
  document.addEventListener("visibilitychange", connect);
  connect();
}

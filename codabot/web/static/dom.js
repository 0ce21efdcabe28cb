// What the page's scripts share.
export const all = (selector) => [...document.querySelectorAll(selector)];
export const byId = (id) => document.getElementById(id);
export const isTyping = (element) => element.matches("textarea, select, input:not([type=radio], [type=checkbox], [type=file])");

export function toast(text) {
  const box = byId("toast");
  box.textContent = text;
  box.showPopover();
  clearTimeout(box.timer);
  box.timer = setTimeout(() => box.hidePopover(), 2000 + 60 * text.length);
}

// Gives the `location` to go on to, or else a `refusal` to show.
export async function post(address, body) {
  try {
    const response = await fetch(address, { method: "POST", body, keepalive: address.endsWith("/viewed") });
    const answer = await response.json();
    return response.ok ? answer : { refusal: `${answer.error} ${answer.fix}`.replaceAll("`", "") };
  } catch {
    return { refusal: "The bot didn't answer. Run codabot start, and try again." };
  }
}

// A sheet covers the page, so it says within itself why it was refused.
export function explain(form, text) {
  if (!form.matches(":popover-open")) return toast(text);
  form.querySelector(".refusal")?.remove();
  const note = Object.assign(document.createElement("p"), { className: "notice bad refusal", role: "alert", textContent: text });
  form.querySelector(":scope > .buttons").before(note);
}

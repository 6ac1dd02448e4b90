// Adds live updates, the keyboard and local times to pages that the server has drawn.

const RETRY_MS = 3000;
const BACKGROUND_MS = 30_000;
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

/**
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {HTMLElement[]}
 */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));

function showTimes() {
  for (const time of Array.from(document.querySelectorAll("time"))) {
    const date = new Date(time.dateTime);
    const seconds = (date.getTime() - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    const near = seconds > 5 ? "in under a minute" : "just now";
    time.textContent = unit && size ? relative.format(Math.round(seconds / size), unit) : near;
    time.title = date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  }
}

/**
 * Replaces the regions that have changed. The others keep their focus and what was typed in them.
 * @param {Document} fresh
 */
function update(fresh) {
  const known = new Set(all("[data-row]").map((row) => row.id));
  const focused = document.activeElement?.id;
  for (const region of all("[data-region]", fresh)) {
    const old = document.getElementById(region.id);
    if (old && old.dataset.region !== region.dataset.region) old.replaceWith(region);
  }
  for (const row of all("[data-row]")) if (!known.has(row.id)) row.classList.add("arrived");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  Object.assign(document.body.dataset, fresh.body.dataset);
  document.title = fresh.title;
  showTimes();
}

/**
 * @param {number} milliseconds
 * @param {AbortSignal} signal Ends the pause early.
 */
const pause = (milliseconds, signal) =>
  new Promise((end) => {
    setTimeout(end, milliseconds);
    signal.addEventListener("abort", end);
  });

/** Asks for this page again and again. The server holds each request until the page differs. */
async function follow() {
  let turn = new AbortController();
  document.addEventListener("visibilitychange", () => turn.abort());
  const offline = all("#offline")[0];
  for (let failed = false; ; ) {
    turn = new AbortController();
    if (document.hidden || failed) await pause(document.hidden ? BACKGROUND_MS : RETRY_MS, turn.signal);
    const { live = "", version = "" } = document.body.dataset;
    try {
      // A browser opens few connections to one host, so a tab that is out of sight holds none.
      const headers = { "Callsign-Seen": document.hidden || failed ? "" : version };
      const response = await fetch(live, { headers, signal: turn.signal });
      if (response.redirected || response.status === 404) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      if (response.status === 200) update(new DOMParser().parseFromString(await response.text(), "text/html"));
      offline.hidden = true;
      failed = false;
    } catch {
      if (turn.signal.aborted) continue;
      // Leaving the page fails a request too, so one failure is not yet news.
      offline.hidden = !failed;
      failed = true;
    }
  }
}

/** @param {number} step */
function move(step) {
  const rows = all("[data-row]");
  const at = rows.findIndex((row) => (all(".queue").length ? row.ariaCurrent : row === document.activeElement));
  const row = rows[at < 0 ? 0 : at + step];
  row?.focus();
  if (row?.closest(".queue")) row.click();
}

let prefix = "";

/** @param {KeyboardEvent} event */
function press(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const command = event.ctrlKey || event.metaKey;
  if (command && event.key === "Enter") return target.closest("form")?.requestSubmit();
  if (command || event.altKey || target.matches("input, textarea, select") || all("dialog[open]").length) return;
  const keys = prefix + event.key;
  prefix = keys === "g" ? "g " : "";
  if (keys === "j" || keys === "k") return move(keys === "j" ? 1 : -1);
  const control = all("[data-key]").find((control) => control.dataset.key === keys);
  if (!control) return;
  event.preventDefault();
  control.focus();
  // No single key decides a call: a button that would do so waits for Enter.
  if (control.matches("a, [commandfor]")) control.click();
}

/** @param {MouseEvent} event */
function click(event) {
  const button = event.target instanceof HTMLElement ? event.target.closest("button") : null;
  // The second click of a double click would land on the next call.
  if (button?.type === "submit" && event.detail > 1) event.preventDefault();
  // For browsers that do not know the `command` attribute.
  const dialog = document.getElementById(button?.getAttribute("commandfor") ?? "");
  if (!(dialog instanceof HTMLDialogElement) || (button && "command" in button)) return;
  if (dialog.open) dialog.close();
  else dialog.showModal();
}

document.addEventListener("keydown", press);
document.addEventListener("click", click);
showTimes();
setInterval(showTimes, 20_000);
all(".list [aria-current][data-row]")[0]?.scrollIntoView({ block: "nearest" });
for (const dialog of Array.from(document.querySelectorAll("dialog")).filter((dialog) => dialog.open)) {
  dialog.close();
  dialog.showModal();
}
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}
if (document.body.dataset.live) follow();

// Every page works without this. It adds arrow keys, tips, the way back and updates in place.
"use strict";

const POLL_MS = 1500;
const main = () => document.querySelector("main");
const tip = document.getElementById("tip");
const middle = (element) => {
  const box = element.getBoundingClientRect();
  return box.left + box.width / 2;
};
const linksOf = (row) => [...row.querySelectorAll("a")];

// A picture is one stop for Tab, and the arrow keys move within it.
function prepare() {
  for (const link of document.querySelectorAll("[data-return]")) {
    link.href = sessionStorage.getItem(link.dataset.return) ?? link.href;
  }
  for (const grid of document.querySelectorAll("[data-grid]")) {
    grid.querySelectorAll("[data-row] a").forEach((link, n) => link.setAttribute("tabindex", n ? -1 : 0));
  }
  const [graph, focus] = ["#graph", ".node.focus"].map((selector) => document.querySelector(selector));
  if (focus) graph.scrollLeft += middle(focus) - middle(graph);
  for (const element of document.querySelectorAll("[data-from-end]")) {
    if (element.matches("pre")) element.scrollTop = element.scrollHeight;
    else element.scrollLeft = element.scrollWidth;
  }
}

function neighbour(link, key) {
  const row = link.closest("[data-row]");
  const links = linksOf(row);
  const along = { ArrowLeft: links.indexOf(link) - 1, ArrowRight: links.indexOf(link) + 1, Home: 0, End: links.length - 1 };
  if (key in along) return links[along[key]] ?? link;
  const step = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (!step) return null;
  const rows = [...row.closest("[data-grid]").querySelectorAll("[data-row]")];
  const distance = (other) => Math.abs(middle(other) - middle(link));
  return linksOf(rows[rows.indexOf(row) + step] ?? row).sort((a, b) => distance(a) - distance(b))[0];
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") tip.hidden = true;
  const link = event.target.closest("[data-row] a");
  const wantsSearch = event.key === "/" && !event.target.matches("input");
  const next = wantsSearch ? document.getElementById("search") : link && neighbour(link, event.key);
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

function showTip(event) {
  const link = event.target.closest("[data-row] a");
  tip.hidden = !link;
  if (!link) return;
  tip.textContent = link.getAttribute("aria-label");
  tip.style.left = "0";
  const widest = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(8, Math.min(widest, middle(link) - tip.offsetWidth / 2))}px`;
  tip.style.top = `${link.getBoundingClientRect().bottom + scrollY + 6}px`;
}

document.addEventListener("mouseover", showTip);
document.addEventListener("focusin", (event) => {
  showTip(event);
  const link = event.target.closest("[data-row] a");
  link?.closest("[data-grid]").querySelector("[data-row] a[tabindex='0']")?.setAttribute("tabindex", -1);
  link?.setAttribute("tabindex", 0);
});

// The button starts the plan that is shown, so it must not seem to start a range that was only typed.
const range = document.getElementById("range");
const isEdited = (input) => input.value !== input.defaultValue;
const isRangeEdited = () => [...(range?.querySelectorAll("input") ?? [])].some(isEdited);

function guardButton() {
  const button = document.getElementById("confirm");
  if (!button) return;
  button.disabled = isRangeEdited();
  document.getElementById("outdated").hidden = !button.disabled;
}

range?.addEventListener("input", guardButton);
document.addEventListener("submit", (event) => {
  if (!event.target.matches(".confirm")) return;
  if (isRangeEdited()) event.preventDefault();
  guardButton();
  document.getElementById("confirm").disabled = true;
});
document.getElementById("actions")?.addEventListener("click", (event) => {
  const tab = event.target.closest("a");
  if (!tab || !isRangeEdited()) return;
  event.preventDefault();
  location.assign(`${tab.pathname}?${new URLSearchParams(new FormData(range))}`);
});
document.getElementById("widen")?.addEventListener("click", ({ target }) => {
  const query = new URLSearchParams(target.search);
  for (const input of [...range.querySelectorAll("input")].filter(isEdited)) query.set(input.name, input.value);
  target.search = query;
});

// After Back, a browser may show the fields as they were left, and not as the page was made.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.forms) form.reset();
  guardButton();
  if (document.querySelector(".filters")) sessionStorage.setItem("calendar", location.href);
  if (main().dataset.pulse) sessionStorage.setItem("origin", location.href);
});

// Puts the new page around the part in which someone is typing, which stays as it is, caret and all.
function swap(old, fresh) {
  const field = [...old.querySelectorAll("input")].find((input) => isEdited(input) || input === document.activeElement);
  const partWith = (root) => [...root.children].find((part) => part.querySelector(`input[name="${field.name}"]`));
  const [kept, twin] = field ? [partWith(old), partWith(fresh)] : [];
  if (!twin) return old.replaceWith(fresh);
  const parts = [...fresh.children];
  for (const part of [...old.children]) if (part !== kept) part.remove();
  kept.before(...parts.slice(0, parts.indexOf(twin)));
  kept.after(...parts.slice(parts.indexOf(twin) + 1));
  old.dataset.pulse = fresh.dataset.pulse;
  old.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
}

function replaceMain(fresh) {
  const old = main();
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const href = focused?.getAttribute("href");
  const twins = (root) => [...root.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href);
  const place = twins(old).indexOf(focused);
  const states = [...old.querySelectorAll("[id]")].map((element) => {
    const { id, open, scrollLeft, scrollTop, scrollHeight, clientHeight } = element;
    return { id, open, scrollLeft, scrollTop, isAtEnd: scrollTop + clientHeight >= scrollHeight - 2 };
  });
  swap(old, fresh);
  tip.hidden = true;
  prepare();
  for (const { id, open, scrollLeft, scrollTop, isAtEnd } of states) {
    const element = document.getElementById(id);
    if (element) Object.assign(element, { open, scrollLeft }, isAtEnd ? {} : { scrollTop });
  }
  if (focused?.isConnected) return;
  (twins(main())[place] ?? (focused?.id ? document.getElementById(focused.id) : null))?.focus({ preventScroll: true });
}

// An update would drop the selection.
function isPaused() {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && selection.containsNode(main(), true);
  document.getElementById("paused").hidden = !(isSelecting && main().dataset.pulse);
  return isSelecting;
}

document.addEventListener("selectionchange", isPaused);

async function update() {
  const { pulse, live } = main().dataset;
  if (!pulse || document.hidden || isPaused()) return;
  if (live === undefined) {
    const answer = await fetch("/pulse");
    if ([401, 503].includes(answer.status)) throw new Error("the token has changed, or the server is stopping");
    if ((await answer.text()) === pulse) return;
  }
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isPaused()) return;
  if (response.redirected) history.replaceState(null, "", response.url);
  document.title = page.title;
  page.querySelector("noscript")?.remove();
  replaceMain(page.querySelector("main"));
}

async function poll() {
  const began = performance.now();
  document.getElementById("offline").hidden = await update().then(() => true, () => false);
  // A page that is slow to make is asked for less often, so that watching a run does not slow it.
  setTimeout(poll, Math.min(30000, Math.max(POLL_MS, 3 * (performance.now() - began))));
}

prepare();
setTimeout(poll, POLL_MS / 2);

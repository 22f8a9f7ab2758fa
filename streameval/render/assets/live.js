// Keeps the page current: fetches it again, and changes only what differs.

const REFRESH_MS = 3_000;
const HIDDEN_REFRESH_MS = 30_000; // a tab that is out of sight keeps only its title current
const STALE_MS = 10_000;
const GIVE_UP_MS = 60_000;
const TOKEN = /^[!-~]{1,8192}$/; // what a header can carry

let updated = byId("data") ? new Date() : null;
let title = document.title;
let problem = null;
let isDragging = false;
let refreshing = Promise.resolve();
let timer;

class Refused extends Error {}

async function get(address, options = {}) {
  const token = sessionStorage.getItem("token");
  if (token !== null && !TOKEN.test(token)) throw new Refused();
  const response = await fetch(address, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(GIVE_UP_MS),
    ...options,
  }).catch(() => Promise.reject(new Error("the service does not answer")));
  if (response.status === 401) throw new Refused();
  if (response.ok) return response.text();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the service answered with status ${response.status}`);
}

// A script tag cannot send the token, so the library is fetched and then run from memory.
async function loadPlotly() {
  const source = new Blob([await get("plotly.js")], { type: "text/javascript" });
  const script = Object.assign(document.createElement("script"), {
    src: URL.createObjectURL(source),
  });
  await new Promise((onload, onerror) => {
    document.head.append(Object.assign(script, { onload, onerror }));
  });
}

// Makes `old` like `fresh` but keeps its nodes, and so the scroll, focus and open tables.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches(".chart")) return;
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const key = (node) => `${node.nodeName}#${node.id}`;
  const spare = new Map([...old.childNodes].map((node) => [key(node), []]));
  for (const node of old.childNodes) spare.get(key(node)).push(node);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  pairs.forEach(([kept, node], index) => {
    if (kept) morph(kept, node);
    const [wanted, present] = [kept ?? node, old.childNodes[index] ?? null];
    if (wanted !== present) old.insertBefore(wanted, present);
  });
}

// Writes each route as a whole address, in the quotes that a shell needs.
function fillAddresses(page) {
  for (const span of page.querySelectorAll("[data-route]")) {
    const address = location.origin + new URL(span.dataset.route, location).pathname;
    span.textContent = `'${address.replaceAll("'", "%27")}'`;
  }
}

// The page's own address, with the reader's threshold, so that the slider gets a stop there.
function pageAddress() {
  const query = new URLSearchParams(location.search);
  if (Number.isFinite(choice.threshold)) query.set("threshold", choice.threshold);
  return `${location.origin}${location.pathname}?${query}`;
}

async function update() {
  if (!window.Plotly) {
    await loadPlotly();
    if (updated) return show();
  }
  const address = pageAddress();
  const html = await get(address, { cache: "no-store" });
  const page = new DOMParser().parseFromString(html, "text/html");
  if (!page.getElementById("data")) throw new Error("the answer holds no report");
  title = page.title;
  if (document.hidden || isDragging || address !== pageAddress()) return;
  updated = new Date();
  const hasChanged = page.getElementById("data").textContent !== byId("data")?.textContent;
  fillAddresses(page);
  for (const part of ["#signals", "main"]) {
    morph(document.querySelector(part), page.querySelector(part));
  }
  if (hasChanged) return show();
  showChoices();
  placeSlider();
}

// One after another, so that an old answer cannot follow a newer one.
function refresh() {
  refreshing = refreshing.then(async () => {
    clearTimeout(timer);
    if (!byId("sign-in").hidden) return;
    try {
      await update();
      problem = null;
    } catch (error) {
      if (error instanceof Refused) return askForToken();
      problem = error.message;
    }
    showStatus();
    timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  });
  return refreshing;
}

async function acknowledge(button) {
  try {
    await get(`v1/alarms/${button.dataset.acknowledge}/acknowledge`, { method: "POST" });
  } catch (error) {
    if (error instanceof Refused) return askForToken();
    button.textContent = `Not acknowledged: ${error.message}`;
    return;
  }
  refresh();
}

// Over plain HTTP from another machine there is no clipboard, so the line is selected too.
function copy(button) {
  const line = byId(button.dataset.copy);
  getSelection().selectAllChildren(line);
  const say = (words) => () => (button.textContent = words);
  const written = navigator.clipboard?.writeText(line.textContent) ?? Promise.reject();
  written.then(say("Copied"), say("Selected"));
}

function askForToken() {
  const wasRefused = sessionStorage.getItem("token") !== null;
  sessionStorage.removeItem("token");
  problem = "a token is needed";
  byId("token-refused").hidden = !wasRefused;
  byId("sign-in").hidden = false;
  byId("token").focus();
  showStatus();
}

function signIn(token) {
  sessionStorage.setItem("token", token.trim());
  byId("sign-in").hidden = true;
  byId("token").value = "";
  refresh();
}

function describeStatus() {
  if (!updated) return problem ? ["caution", `Not connected: ${problem}.`] : ["plain", "Loading…"];
  if (problem || (!document.hidden && Date.now() - updated > STALE_MS)) {
    const cause = problem ?? "waiting for the service";
    return ["alarm", `Stale: ${cause}. Last updated ${updated.toLocaleString()}.`];
  }
  return ["plain", `Updated ${updated.toLocaleTimeString()}`];
}

function showStatus() {
  const [tone, text] = describeStatus();
  Object.assign(byId("status"), { className: tone, textContent: text });
  document.body.classList.toggle("stale", tone === "alarm");
  document.title = updated && problem ? `Stale · ${title}` : title;
}

// A % that begins no escape stands for itself.
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// Browsers never send an address's fragment, so "#token=..." stays out of every log.
function start() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (token) {
    history.replaceState(null, "", location.href.split("#")[0]);
    signIn(decoded(token));
  } else if (updated || sessionStorage.getItem("token")) {
    refresh();
  } else {
    askForToken();
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value);
});
addEventListener("click", ({ target }) => {
  if (target.dataset?.acknowledge) acknowledge(target);
  if (target.dataset?.copy) copy(target);
});
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(type, ({ buttons }) => (isDragging = buttons === 1));
}
addEventListener("hashchange", () => location.hash.startsWith("#token=") && start());
document.addEventListener("visibilitychange", refresh);
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--bar", `${target.offsetHeight}px`);
}).observe(byId("bar"));
setInterval(showStatus, 1000);
fillAddresses(document);
start();

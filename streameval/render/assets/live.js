// Keeps the page current: fetches it again, and changes only what differs.

const REFRESH_MS = 3_000;
const HIDDEN_REFRESH_MS = 30_000; // a tab that is out of sight keeps only its title current
const STALE_MS = 10_000;
const GIVE_UP_MS = 60_000;
const DAY_MS = 86_400_000;
const TOKEN = /^[!-~]{1,8192}$/; // what a header can carry

let updated = byId("data") ? new Date() : null;
let asked = null; // when the refresh that is under way began
let title = document.title;
let problem = null;
let isDragging = false;
let refreshing = Promise.resolve();
let timer;

class Refused extends Error {}

// Returns the response. A page whose address is refused still comes, and says why itself.
async function get(address, options = {}) {
  const token = sessionStorage.getItem("token");
  if (token !== null && !TOKEN.test(token)) throw new Refused();
  const response = await fetch(address, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(GIVE_UP_MS),
    ...options,
  }).catch(() => Promise.reject(new Error("the service does not answer")));
  if (response.status === 401) throw new Refused();
  const isPage = response.headers.get("Content-Type")?.startsWith("text/html");
  if (response.ok || (isPage && response.status === 400)) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the service answered with status ${response.status}`);
}

// A script tag cannot send the token, so the library is fetched and then run from memory.
async function loadPlotly() {
  const source = await (await get("plotly.js")).blob();
  const script = Object.assign(document.createElement("script"), {
    src: URL.createObjectURL(source),
  });
  await new Promise((onload, onerror) => {
    document.head.append(Object.assign(script, { onload, onerror }));
  });
}

// Makes `old` like `fresh`. An element that stays is not moved, as it would lose scroll and focus.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches(".chart, output") || old.isEqualNode(fresh)) return;
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const key = (node) => `${node.nodeName}#${node.id}`;
  const spare = new Map([...old.childNodes].map((node) => [key(node), []]));
  for (const node of old.childNodes) spare.get(key(node)).push(node);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let last = null;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    const next = last ? last.nextSibling : old.firstChild;
    const isAhead = kept?.nodeType === Node.ELEMENT_NODE && (!last || follows(kept, last));
    last = kept ?? node;
    if (last !== next && !isAhead) old.insertBefore(last, next);
  }
}

const follows = (node, other) =>
  other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;

// Makes a change, and scrolls so that what lay nearest the middle of the screen is still there.
function keepingPlace(change) {
  const top = (element) => element.getBoundingClientRect().top;
  const marks = all("main [id]:not(#slider)") // the slider sticks to the screen
    .filter((element) => element.offsetParent && !element.closest("details:not([open]) > *"))
    .map((element) => [element, top(element)])
    .sort(([, one], [, other]) => Math.abs(one - innerHeight / 2) - Math.abs(other - innerHeight / 2));
  const wasAtTop = scrollY === 0; // where a new warning should come into view
  change();
  const [mark, before] = marks.find(([element]) => element.isConnected) ?? [];
  if (mark && !wasAtTop && top(mark) !== before) scrollBy(0, top(mark) - before);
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
    if (updated) return show().then(showRange);
  }
  const address = pageAddress();
  const html = await (await get(address, { cache: "no-store" })).text();
  const page = new DOMParser().parseFromString(html, "text/html");
  if (!page.getElementById("data")) throw new Error("the answer holds no report");
  title = page.title;
  if (document.hidden || isDragging || address !== pageAddress()) return;
  updated = new Date();
  const hasChanged = page.getElementById("data").textContent !== byId("data")?.textContent;
  fillAddresses(page);
  const hadRange = byId("range");
  keepingPlace(() => {
    for (const part of ["#signals", "main"]) {
      morph(document.querySelector(part), page.querySelector(part));
    }
  });
  if (!hadRange) showRange();
  if (hasChanged) return show();
  showChoices();
  placeSlider();
}

// One after another, so that an old answer cannot follow a newer one.
function refresh() {
  refreshing = refreshing.then(async () => {
    clearTimeout(timer);
    if (!byId("sign-in").hidden) return;
    asked = new Date();
    try {
      await update();
      problem = null;
    } catch (error) {
      if (error instanceof Refused) return askForToken();
      problem = error.message;
    } finally {
      asked = null;
    }
    showStatus();
    timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  });
  return refreshing;
}

// Does what a button asks. What came of it stays beside the button, until the next try.
async function act(button, action) {
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  const outcome = button.closest("li, .card").querySelector("output");
  const say = (className, textContent) => Object.assign(outcome, { className, textContent });
  say("plain", "Asking the service…");
  try {
    say(...(await action(button.dataset)));
  } catch (error) {
    if (error instanceof Refused) askForToken();
    say("alarm", `${button.textContent}: failed, as ${error.message || "the token was refused"}.`);
  }
}

async function post({ post: route }) {
  await get(route, { method: "POST" });
  await refresh();
  return ["plain", ""];
}

// A link cannot send the token, so the file is fetched and then saved from memory.
async function download({ download: route, name }) {
  const response = await get(route);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), GIVE_UP_MS);
  const lacking = response.headers.get("Streameval-Warning");
  if (lacking) return ["caution", `${name} lacks some mistakes, as ${lacking}.`];
  return ["plain", `Downloaded ${name}.`];
}

// The date control's last day is included, where the address's `to` is the first that is not.
const DAYS_ADDED = { from: 0, to: 1 };

function showRange() {
  for (const input of all("#range input")) {
    const [date] = new URLSearchParams(location.search).get(input.name)?.match(/^\d{4}-\d\d(-\d\d)?$/) ?? [];
    input.valueAsNumber = Date.parse(date) - DAYS_ADDED[input.name] * DAY_MS;
  }
}

function chooseRange(inputs) {
  const query = new URLSearchParams();
  for (const { name, valueAsNumber } of inputs.filter((input) => input.value)) {
    query.set(name, new Date(valueAsNumber + DAYS_ADDED[name] * DAY_MS).toISOString().split("T")[0]);
  }
  history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
  zoom = null;
  refresh().then(redraw);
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
  const waitingSince = document.hidden ? asked : updated;
  if (problem || (waitingSince && Date.now() - waitingSince > STALE_MS)) {
    const cause = problem ?? "waiting for the service";
    return ["alarm", `Stale: ${cause}. Last updated ${updated.toLocaleString()}.`];
  }
  return ["plain", `Updated ${updated.toLocaleTimeString()}`];
}

function showStatus() {
  const [tone, text] = describeStatus();
  Object.assign(byId("status"), { className: tone, textContent: text });
  document.body.classList.toggle("stale", tone === "alarm");
  document.title = tone === "alarm" ? `Stale · ${title}` : title;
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

addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.id === "range") chooseRange(all("#range input"));
  else signIn(byId("token").value);
});
addEventListener("reset", () => chooseRange([]));
addEventListener("click", ({ target }) => {
  if (target.dataset?.post) act(target, post);
  if (target.dataset?.download) act(target, download);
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
showStatus();
fillAddresses(document);
start();

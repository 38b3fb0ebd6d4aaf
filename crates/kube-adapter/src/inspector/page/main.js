// Keeps the page in step with its address and with the operator. The part after # says what is shown.

import { html, update } from "./dom.js";
import { ownerView, ownersView, watchesView } from "./views.js";

const REFRESH_MS = 1000;
const TYPING_MS = 150;
const PATIENCE_MS = 10000;
const VIEWS = {
  owners: { draw: ownersView, hint: "Search by kind, namespace, name or message" },
  watches: { draw: watchesView, hint: "Search by kind, namespace or account" },
  owner: { draw: ownerView },
};
const ROLES = {
  starting: "Starting: the caches are filling",
  standby: "Standby: another replica runs the passes",
  active: "Live",
};

const part = (id) => document.getElementById(id);
const address = () => new URLSearchParams(location.hash.slice(1));
const viewName = () => (Object.hasOwn(VIEWS, address().get("view")) ? address().get("view") : "owners");
const show = (...content) => update(part("view"), html("div", { id: "view" }, content));

let timer;
let underWay = new AbortController();

function notify(text) {
  part("notice").hidden = !text;
  part("notice").textContent = text;
}

async function refresh() {
  clearTimeout(timer);
  underWay.abort();
  const { signal } = (underWay = new AbortController());
  const [view, query] = [viewName(), address()];
  try {
    const either = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
    const reply = await fetch(`api/${view}?${query}`, { signal: either });
    const body = await (reply.ok ? reply.json() : reply.text());
    show(reply.ok ? VIEWS[view].draw(body, query) : html("p", { class: "empty" }, body));
    part("role").textContent = ROLES[body.role] ?? "";
    part("role").className = body.role ?? "";
    notify("");
  } catch (error) {
    if (signal.aborted) return;
    part("role").textContent = "";
    notify(`The operator does not answer, so this may be out of date (${error.message}).`);
  }
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

function navigate() {
  const view = viewName();
  part("search").hidden = !VIEWS[view].hint;
  part("search").placeholder = VIEWS[view].hint ?? "";
  part("search").value = address().get("search") ?? "";
  part("to-owners").classList.toggle("current", view !== "watches");
  part("to-watches").classList.toggle("current", view === "watches");
  scrollTo(0, 0);
  refresh();
}

part("search").addEventListener("input", () => {
  const query = address();
  query.set("search", part("search").value);
  query.delete("offset");
  history.replaceState(null, "", `#${query}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", navigate);
navigate();

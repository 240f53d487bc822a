// Shows the page that the URL names, once the server lets us in.

import { closeForm } from "./actions.js";
import { current, href } from "./address.js";
import { forgetToken, get, hasToken, keepToken, session, user } from "./api.js";
import { byID, fill, h } from "./dom.js";
import { healthPage } from "./health.js";
import { inboxPage, readInbox } from "./inbox.js";
import { jsonPage } from "./json.js";
import { restore } from "./place.js";
import { poll } from "./poll.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { signInPage } from "./signin.js";
import { alarm, empty, heading } from "./widgets.js";

const pages = new Map([["runs", runsPage], ["runs/id", runPage], ["json/id", jsonPage], ["inbox", inboxPage], ["health", healthPage]]);

const main = byID("page");
let showing = new AbortController();
/** @type {{agent: string} | undefined} unset until the server has let us in */
let server;

/** Ends what the page is doing, and returns the signal for the next one. */
function leave() {
  showing.abort();
  showing = new AbortController();
  byID("sign-out").hidden = !server || !hasToken();
  fill(byID("user"), server && hasToken() && [user.name, user.role, user.scope && `scope ${user.scope}`].filter(Boolean).join(" · "));
  return showing.signal;
}

function connect() {
  const { element, report } = alarm();
  fill(main, element);
  poll(leave(), 2000, async (signal) => {
    Object.assign(user, { name: "", scope: "" }, await get("me", {}, signal));
    if (user.role === "agent") return signOut("That token is an agent’s, and cannot open the inspector. Give a viewer’s or an operator’s.");
    server = await get("server", {}, signal);
    show();
  }, report);
}

function show() {
  if (!server) return;
  const [signal, focused] = [leave(), document.activeElement];
  const { page, parameters } = current();
  const [render, section] = [pages.get(parameters.id ? `${page}/id` : page), parameters.id ? "runs" : page];
  for (const link of document.querySelectorAll(".top nav a")) link.ariaCurrent = link.id === `nav-${section}` ? "page" : null;

  const recount = page === "inbox" ? () => {} : poll(signal, 10_000, async (round) => void (await readInbox(1, round)), () => {});
  if (render) render(main, { signal, parameters, ownAgent: server.agent, recount });
  else fill(main, h("div", { class: "title" }, heading("No such page")), empty("Nothing is at this address", h("a", { href: href("runs") }, "Show all runs")));

  // A filter keeps the focus, though it has been made anew.
  const twin = focused?.id && !focused.isConnected ? document.getElementById(focused.id) : null;
  (twin ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  restore();
}

/** @param {string} problem what was wrong with the token, if anything */
function signOut(problem) {
  server = undefined;
  forgetToken();
  closeForm();
  leave();
  fill(byID("inbox-count"));
  fill(byID("news"));
  signInPage(main, problem, (token) => {
    keepToken(token);
    connect();
  });
}

session.addEventListener("refused", () => signOut(hasToken() ? "The server refused that token." : ""));
byID("sign-out").addEventListener("click", () => signOut(""));
addEventListener("hashchange", show);
connect();

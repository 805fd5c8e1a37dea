const POLL_MS = 700;
const HIDDEN_TAB_POLL_MS = 10 * POLL_MS;
/** A reader who is this close to the bottom is kept there as text arrives. */
const AT_END_PIXELS = 24;

const followed = new WeakSet();

const isAtEnd = (screen) => screen.scrollHeight - screen.scrollTop - screen.clientHeight < AT_END_PIXELS;

export const hasSelection = (element) => !getSelection().isCollapsed && getSelection().containsNode(element, true);

/** Rewrites only from the first change, so that text above it can stay selected. */
function show(screen, text) {
  const atEnd = isAtEnd(screen);
  const node = screen.firstChild ?? screen.appendChild(new Text());
  const old = node.data;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
  if (atEnd) screen.scrollTop = screen.scrollHeight;
}

/** Resolves with undefined if the gateway does not answer. */
function fetchJson(url) {
  return fetch(url)
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
}

function describeLog({ complete, total_length, isCut }) {
  let state = 'live';
  if (complete) state = total_length === 0 ? 'empty' : 'complete';
  return isCut ? `${state}, latest part` : state;
}

/** Gives what the pane should show next. That is `shown` itself if the log has not changed. */
async function fetchScreen(url, shown) {
  if (!shown) return fetchJson(`${url}/screen`);
  const log = await fetchJson(url);
  if (!log) return undefined;
  const isUnchanged = log.total_length === shown.total_length && log.complete === shown.complete;
  return isUnchanged ? shown : fetchJson(`${url}/screen?start=${shown.start}`);
}

/** Uses short polls and no long ones, since a browser has only six connections to a host for all of its tabs. */
async function follow(pane) {
  const screen = pane.querySelector('pre');
  const state = pane.querySelector('[data-state]');
  let shown;
  let isFull = false;
  // A full pane starts again from the log's tail. That would move the lines that someone has scrolled up to or selected.
  const mustStayPut = () => isFull && (!isAtEnd(screen) || hasSelection(screen));
  while (pane.isConnected) {
    const next = mustStayPut() ? undefined : await fetchScreen(pane.dataset.log, isFull ? undefined : shown);
    if (next?.isFull) {
      isFull = true;
      continue;
    }
    if (mustStayPut()) {
      state.textContent = 'paused while you read';
    } else if (next) {
      if (next.text) pane.hidden = false;
      if (next !== shown) show(screen, next.text);
      [shown, isFull] = [next, false];
      state.textContent = describeLog(shown);
      if (shown.complete) return;
    } else {
      state.textContent = 'reconnecting';
    }
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_TAB_POLL_MS : POLL_MS));
  }
}

/** Puts the job whose log is shown into the address, or a refresh would show a newer job in its place. */
function pinShownJob() {
  const job = document.querySelector('#log:has([data-log])')?.dataset.key;
  const address = new URL(location.href);
  if (!job || address.searchParams.has('job')) return;
  address.searchParams.set('job', job);
  history.replaceState(null, '', address);
}

export function followLogs() {
  pinShownJob();
  for (const pane of document.querySelectorAll('[data-log]')) {
    if (!followed.has(pane)) follow(pane);
    followed.add(pane);
  }
}

import { followLogs, hasSelection } from './logs.js';

const POLL_MS = 3000;
const REFRESH_TIMEOUT_MS = 10_000;
const FOCUSABLE = 'a, button, input:not([type=hidden]), textarea, summary, [tabindex]';

/** Counts the refreshes that were started, so that a slow one does not overwrite a newer one. */
let refreshCount = 0;

/** What identifies an element from one rendering of the page to the next. */
const identify = (element) =>
  element.id || element.getAttribute('aria-label') || element.getAttribute('href') || element.textContent;

/** Swaps a part of the page, and keeps the keyboard's focus on the same control. */
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && identify(document.activeElement);
  part.replaceWith(fresh);
  if (!focused) return;
  // If that control is gone, the focus goes to the part itself. A neighbour might be the button that stops another machine.
  const same = [...fresh.querySelectorAll(FOCUSABLE)].find((element) => identify(element) === focused);
  if (!same) fresh.tabIndex = -1;
  (same ?? fresh).focus({ preventScroll: true });
}

/** Whether replacing the part now would disturb a dialog, a menu, a click, a request or a selection. */
const isInUse = (part) =>
  document.querySelector('dialog[open]') ||
  part.matches(':active') ||
  part.querySelector('[aria-busy], .menu[open]') ||
  hasSelection(part);

/** Brings the page's live parts up to date, and also the part `changed` by a form. */
export async function refresh(changed) {
  const turn = ++refreshCount;
  const response = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) }).catch(
    () => undefined,
  );
  const html = response?.ok ? await response.text().catch(() => '') : '';
  document.getElementById('offline').hidden = html !== '';
  const isOvertaken = turn !== refreshCount;
  if (!html || (isOvertaken && !changed)) return;

  const page = new DOMParser().parseFromString(html, 'text/html');
  if (page.getElementById('sign-in')) return location.reload();
  document.querySelector('meta[name=csrf-token]').content = page.querySelector('meta[name=csrf-token]').content;
  const parts = new Set(document.querySelectorAll('[data-live]'));
  if (changed) parts.add(changed);
  // The list of jobs above a log grows, which must not push the log away from someone who is reading it.
  const logInUse = document.querySelector('#log:is(:hover, :focus-within)');
  const logTop = logInUse?.getBoundingClientRect().top;
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (!fresh || !part.isConnected) continue;
    const isSame = part.dataset.key ? part.dataset.key === fresh.dataset.key : part.innerHTML === fresh.innerHTML;
    if (part === changed || (!isSame && !isInUse(part))) replace(part, fresh);
  }
  if (logInUse?.isConnected) scrollBy(0, logInUse.getBoundingClientRect().top - logTop);
  followLogs();
}

export async function poll() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!document.hidden) await refresh();
  }
}

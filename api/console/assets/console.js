import { poll, refresh } from './live.js';
import { followLogs } from './logs.js';

const TOAST_MS = 6000;

let toastTimer;

/** A problem stays until it is clicked or another message comes. */
function toast(message, isProblem = false) {
  const box = document.getElementById('toast');
  box.textContent = message;
  box.className = isProblem ? 'bad' : '';
  clearTimeout(toastTimer);
  if (!isProblem) toastTimer = setTimeout(() => box.replaceChildren(), TOAST_MS);
}

/** Opens a dialog, and resolves with the value of the button that closed it. */
function ask(dialog) {
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue), { once: true }));
}

async function isConfirmed(form, button) {
  const dialog = document.getElementById('confirm');
  dialog.querySelector('h2').textContent = `${button.getAttribute('aria-label')}?`;
  dialog.querySelector('p').textContent = form.dataset.confirm;
  dialog.querySelector('[value=yes]').textContent = button.textContent;
  return (await ask(dialog)) === 'yes';
}

/** Shows a new key or secret, and takes it out of the page when the dialog closes. */
async function showOnce({ name, value }) {
  const dialog = document.getElementById('once');
  dialog.querySelector('h2 span').textContent = name;
  const box = dialog.querySelector('input');
  dialog.querySelector('[data-copy]').textContent = 'Copy';
  box.value = value;
  const closed = ask(dialog);
  box.select();
  await closed;
  box.value = '';
}

async function send(form, button) {
  const url = button.hasAttribute('formaction') ? button.formAction : form.action;
  const token = document.querySelector('meta[name=csrf-token]')?.content ?? '';
  const body = new URLSearchParams(new FormData(form));
  try {
    const response = await fetch(url, { method: 'POST', headers: { 'x-csrf-token': token }, body });
    return await response.json();
  } catch {
    return {
      error: { message: 'The gateway did not answer. Reload to see whether the change was made.', details: {} },
    };
  }
}

/** A tool's message names fields as the API does, such as `api_key`. Quoted text is someone's own, and is left alone. */
function replaceFieldNames(form, message) {
  return message.replace(/"[^"]*"|\b[a-z]+(?:_[a-z]+)+\b/g, (word) => {
    const field = [...form.elements].find(({ name }) => name.split('.').at(-1) === word);
    return field?.labels?.[0]?.textContent ?? word;
  });
}

/** Shows a form's error with the field's label in place of its name, and leaves all that was typed in place. */
function showProblem(form, { message, details }) {
  const box = form.querySelector('.problem');
  if (!box) return toast(message, true);
  const field = [...form.elements].find(({ name }) => name && `${details.field}.`.startsWith(`${name}.`));
  const label = field?.labels?.[0]?.textContent;
  const problem = label ? message.replace(`${details.field}:`, () => `${label}:`) : message;
  box.textContent = replaceFieldNames(form, problem);
  field?.setAttribute('aria-invalid', 'true');
  field?.focus();
  box.scrollIntoView({ block: 'nearest' });
}

async function submit(form, button) {
  const isAlreadySending = form.querySelector('[aria-busy]');
  if (isAlreadySending) return;
  if (form.dataset.confirm && !(await isConfirmed(form, button))) return;
  form.querySelector('.problem')?.replaceChildren();
  for (const field of form.elements) field.removeAttribute('aria-invalid');
  button.setAttribute('aria-busy', 'true');
  const reply = await send(form, button);
  button.removeAttribute('aria-busy');

  if (reply.error) {
    showProblem(form, reply.error);
    // A refusal can be news too, as when a cloud fails its verification.
    if (!form.closest('#sign-in') && reply.error.code !== 'unauthenticated') await refresh();
    return;
  }
  if (form.closest('#sign-in')) return location.reload();
  if (reply.once) await showOnce(reply.once);
  if (reply.location) return location.assign(new URL(reply.location, document.baseURI));
  await refresh(reply.keepsInput ? undefined : form.closest('[data-live], section'));
  if (reply.message) toast(reply.message);
}

async function copyKey(button) {
  const box = button.form.querySelector('input');
  box.select();
  try {
    await navigator.clipboard.writeText(box.value);
    button.textContent = 'Copied';
  } catch {
    // The clipboard is closed to pages that come over plain HTTP from another host.
    button.textContent = 'Press Ctrl+C';
  }
}

document.addEventListener('submit', (event) => {
  if (event.target.method !== 'post') return;
  event.preventDefault();
  submit(event.target, event.submitter);
});

document.addEventListener('click', ({ target }) => {
  if (target.matches('[data-skip]')) document.querySelector('main').focus();
  if (target.matches('[data-copy]')) copyKey(target);
  if (target.id === 'toast') target.replaceChildren();
  for (const menu of document.querySelectorAll('.menu[open]')) menu.open = menu.contains(target);
});

document.addEventListener('keydown', ({ key }) => {
  if (key !== 'Escape') return;
  document.getElementById('toast')?.replaceChildren();
  for (const menu of document.querySelectorAll('.menu[open]')) {
    menu.open = false;
    menu.querySelector('summary').focus();
  }
});

followLogs();
if (document.querySelector('[data-polls]')) poll();

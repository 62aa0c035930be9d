import { capital, duration } from '../lib/format.js';
import { html, useEffect, useLayoutEffect, useReducer, useRef } from '../lib/view.js';
import { icon, stateIcon } from './icon.js';

/** The daemon's words, with what it puts in backticks as code. */
export const prose = (text = '') => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html`<code>${part}</code>` : part));

export const Empty = ({ title, children }) => html`<div class="empty"><h2>${title}</h2>${children}</div>`;

export const Loading = () => html`<p class="loading" role="status">${stateIcon('starting')} Loading…</p>`;

export function Failure({ error, retry }) {
  return html`<div class="callout bad" role="alert">
    ${stateIcon('failed')}
    <p class="message">${prose(capital(error.message))}</p>
    ${retry && html`<button type="button" onClick=${retry}>Try again</button>`}
  </div>`;
}

export const Note = ({ state = 'unhealthy', tone = 'warn', children }) => html`<div class="callout ${tone}">${stateIcon(state)}<p class="message">${children}</p></div>`;

/** Draws an answer of useAnswer, or what stands in for it. */
export function Answered({ answer, children }) {
  if (answer.error) return html`<${Failure} error=${answer.error} retry=${answer.retry} />`;
  return answer.data ? children(answer.data) : html`<${Loading} />`;
}

/** A cluster's own names resolve only within it. */
export const isWeb = (address = '') => /^https?:\/\//i.test(address) && !/\.svc(:\d+)?$/.test(address);

/** Only the web's own schemes become links, since an address may come from someone else's file. */
export function address(to, label = to.replace(/^http:\/\//, '')) {
  if (!isWeb(to)) return html`<span class="address">${to}</span>`;
  return html`<a class="address" href=${to} target="_blank" rel="noopener noreferrer">${label}${icon('out')}</a>`;
}

function useTicks(every) {
  const [, redraw] = useReducer((n) => n + 1, 0);
  useEffect(() => {
    const timer = every && setInterval(redraw, every);
    return () => clearInterval(timer);
  }, [every]);
}

export function Ago({ time }) {
  useTicks(10000);
  const passed = Date.now() - new Date(time);
  return html`<time datetime=${new Date(time).toISOString()} title=${new Date(time).toLocaleString()}>${passed < 10000 ? 'just now' : `${duration(passed)} ago`}</time>`;
}

/** How long something took, or has taken so far. */
export function Took({ of: { began, ended, outcome } }) {
  const going = outcome === 'running';
  useTicks(going && 200);
  return began && (ended || going) ? duration((going ? Date.now() : Date.parse(ended)) - Date.parse(began)) : '';
}

export function Search({ label, value, onInput, onKeyDown }) {
  return html`<label class="search">
    ${icon('search')}
    <input type="search" aria-label=${label} placeholder=${label} value=${value} spellcheck=${false} onInput=${(event) => onInput(event.target.value)} onKeyDown=${onKeyDown} />
    <kbd aria-hidden="true">/</kbd>
  </label>`;
}

/** The browser's own dialog, which traps the focus, closes on Escape, and gives the focus back. */
export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement];
    element.showModal();
    element.querySelector('input')?.focus();
    return () => queueMicrotask(() => document.activeElement === document.body && opener?.focus());
  }, []);
  return html`<dialog ref=${dialog} aria-labelledby="dialog-title" onClose=${onClose}>
    <header>
      <h2 id="dialog-title">${title}</h2>
      <button type="button" class="bare" aria-label="Close" onClick=${onClose}>${icon('close')}</button>
    </header>
    ${children}
  </dialog>`;
}

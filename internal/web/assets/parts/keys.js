// The keyboard: single keys, and a dialog that goes anywhere by name.
import { url } from '../lib/api.js';
import { go } from '../lib/router.js';
import { stateOf } from '../lib/states.js';
import { pathOf, store } from '../lib/store.js';
import { html, kept, signal, useLayoutEffect, useState } from '../lib/view.js';
import { Dialog } from './common.js';
import { icon, stateIcon } from './icon.js';

const opened = signal();
export const openJump = () => opened.fire('jump');
export const openHelp = () => opened.fire('help');

const singleKeys = () => kept.get('keys') !== 'off';

const KEYS = [
  ['g', 'Go to a stack or a service (also Ctrl-K)'],
  ['/', 'Search this page'],
  ['o', 'Overview'],
  ['c', 'Catalog'],
  ['1 – 6', 'A stack’s tabs'],
  ['p', 'Pause or resume a log'],
  ['?', 'These keys'],
];

function destinations() {
  const pages = [
    { label: 'Overview', href: '/', mark: icon('lines') },
    { label: 'Catalog', href: '/catalog', mark: icon('grid') },
  ];
  const up = [...store.stacks.values()].filter(({ stack }) => !stack.down);
  const stacks = up.map((entry) => ({ label: entry.stack.name, within: entry.stack.target, href: pathOf(entry.stack), mark: stateIcon(stateOf(entry)) }));
  const services = up.flatMap(({ stack, services: all }) => [...all.values()].map((one) => ({ label: one.name, within: stack.name, href: url(pathOf(stack), { service: one.name }), mark: stateIcon(one.state) })));
  return [...stacks, ...pages, ...services];
}

function Jump({ close }) {
  const [{ typed, place }, setState] = useState({ typed: '', place: 0 });
  const words = typed.toLowerCase().split(/\s+/);
  const found = destinations().filter(({ label, within = '' }) => words.every((word) => `${label} ${within}`.toLowerCase().includes(word))).slice(0, 10);
  const pressed = (event) => {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (step !== undefined && found.length) setState({ typed, place: (place + step) % found.length });
    else if (event.key === 'Enter' && found[place]) {
      close();
      go(found[place].href);
    } else return;
    event.preventDefault();
  };
  return html`<${Dialog} title="Go to" onClose=${close}>
    <div class="body jump">
      <input type="text" role="combobox" aria-label="A stack or a service" aria-expanded="true" aria-controls="found" aria-activedescendant="found-${place}" placeholder="A stack or a service"
        value=${typed} spellcheck=${false} onInput=${(event) => setState({ typed: event.target.value, place: 0 })} onKeyDown=${pressed} />
      <div id="found" role="listbox">
        ${found.map((one, i) => html`<a id="found-${i}" role="option" tabindex="-1" aria-selected=${i === place} href=${one.href} onClick=${close}>${one.mark}${one.label}<span class="quiet">${one.within}</span></a>`)}
      </div>
      ${!found.length && html`<p class="quiet">Nothing has that name.</p>`}
    </div>
  <//>`;
}

export function Keys() {
  const [dialog, open] = useState(null);
  useLayoutEffect(() => opened.on(open), []);
  useLayoutEffect(() => {
    const pressed = (event) => {
      const command = event.metaKey || event.ctrlKey;
      const typing = event.target.closest?.('input:not([type=checkbox]), select, textarea');
      if (document.querySelector('dialog[open]') || event.altKey || (command ? event.key !== 'k' : typing || !singleKeys())) return;
      const control = [...document.querySelectorAll('[aria-keyshortcuts]')].find((one) => one.getAttribute('aria-keyshortcuts') === event.key);
      if (command) open('jump');
      else if (event.key === '/') document.querySelector('main input[type=search]')?.select();
      else if (control) control.click();
      else return;
      event.preventDefault();
    };
    addEventListener('keydown', pressed);
    return () => removeEventListener('keydown', pressed);
  }, []);
  const close = () => open(null);
  if (dialog === 'jump') return html`<${Jump} close=${close} />`;
  return (
    dialog &&
    html`<${Dialog} title="Keys" onClose=${close}>
      <dl class="body keys">${KEYS.map(([key, what]) => html`<dt><kbd>${key}</kbd></dt><dd>${what}</dd>`)}</dl>
      <footer><label class="inline"><input type="checkbox" defaultChecked=${singleKeys()} onChange=${(event) => kept.set('keys', event.target.checked ? 'on' : 'off')} />Use these keys</label></footer>
    <//>`
  );
}

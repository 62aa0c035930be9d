import { place, targetOf } from './lib/format.js';
import { usePath } from './lib/router.js';
import { inTrouble, stateOf } from './lib/states.js';
import { connect, findStack, namesakes, pathOf, useStore } from './lib/store.js';
import { html, kept, render, useEffect, useErrorBoundary } from './lib/view.js';
import { Catalog } from './pages/catalog.js';
import { Install } from './pages/install.js';
import { Overview, sortedStacks } from './pages/overview.js';
import { Stack, TABS } from './pages/stack.js';
import { Actions } from './parts/actions.js';
import { Empty, Failure } from './parts/common.js';
import { icon, stateIcon } from './parts/icon.js';
import { Keys, openHelp, openJump } from './parts/keys.js';

/** The page and title for a path. */
function route([section, ...rest]) {
  if (!section) return ['Overview', html`<${Overview} />`];
  if (section === 'catalog' && rest.length === 0) return ['Catalog', html`<${Catalog} />`];
  if (section === 'catalog' && rest.length === 2) return [rest[1], html`<${Install} catalog=${rest[0]} app=${rest[1]} />`];
  const [name, tab = '', operation] = rest;
  if (section === 'stacks' && name && TABS.has(tab) && rest.length <= (tab === 'operations' ? 3 : 2)) {
    return [tab ? `${TABS.get(tab)[0]} · ${name}` : name, html`<${Stack} name=${name} tab=${tab} operation=${operation} />`];
  }
  return ['No such page', html`<${Empty} title="There is no such page"><a class="button" href="/">Back to the overview</a><//>`];
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = dark ? 'light' : 'dark';
  kept.set('theme', root.dataset.theme);
}

function sidebar(path, stacks, stale) {
  const current = path[0] === 'stacks' && findStack(path[1]);
  const link = (entry) => html`<a key=${entry.stack.id} href=${pathOf(entry.stack)} aria-current=${entry === current && 'page'} title="${stateOf(entry)} on ${place(entry.stack)}">
    ${stateIcon(stateOf(entry))}<span>${entry.stack.name}</span>${(entry.stack.target !== 'local' || namesakes(entry.stack.name).length > 1) && html`<small>${targetOf(entry.stack)}</small>`}
  </a>`;
  return html`<header class="sidebar">
    <a class="wordmark" href="/" tabindex="-1">tutti</a>
    <nav aria-label="Sections">
      <a href="/" aria-current=${!path.length && 'page'} aria-keyshortcuts="o">${icon('lines')}<span>Overview</span></a>
      <a href="/catalog" aria-current=${path[0] === 'catalog' && 'page'} aria-keyshortcuts="c">${icon('grid')}<span>Catalog</span></a>
      <button type="button" aria-keyshortcuts="g" aria-label="Go to" onClick=${openJump}>${icon('search')}<span>Go to</span><kbd>g</kbd></button>
    </nav>
    <nav class="stack-list" aria-label="Stacks">${stacks.length > 0 && html`<h2>Stacks</h2>`}${stacks.map(link)}</nav>
    <footer>
      <span class="pulse ${stale ? 'warn' : 'good'}">${icon(stale ? 'alert' : 'dot')}<span>${stale ? 'Stale' : 'Live'}</span></span>
      <button type="button" class="bare" aria-label="Keys" title="Keys" aria-keyshortcuts="?" onClick=${openHelp}>?</button>
      <button type="button" class="bare" aria-label="Switch theme" title="Switch theme" onClick=${switchTheme}>${icon('half')}</button>
    </footer>
  </header>`;
}

const staleBanner = ({ since, status }) => html`<div class="stale" role="alert">
  ${icon('alert')}
  <p>
    <strong>This page is stale.</strong> It shows how things were at ${new Date(since).toLocaleTimeString()}.${' '}
    ${status === 401 ? html`It has been signed out; run <code>tutti ui</code> again.` : html`It keeps trying; <code>tutti ui</code> brings the daemon back.`}
  </p>
</div>`;

function Guarded({ children }) {
  const [error, retry] = useErrorBoundary(reportError);
  return error ? html`<${Failure} error=${{ message: `this page could not be drawn: ${error.message}` }} retry=${retry} />` : children;
}

const favicon = document.querySelector('link[rel=icon]');

function App() {
  const [path, { stale }] = [usePath(), useStore()];
  const [[title, page], stacks] = [route(path), sortedStacks()];
  const troubled = stacks.filter(inTrouble).length;
  useEffect(() => {
    document.title = `${stale ? '(stale) ' : troubled ? `(${troubled}) ` : ''}${title} · tutti`;
  }, [title, troubled, stale]);
  useEffect(() => {
    favicon.href = new URL(troubled ? 'icon-trouble.svg' : 'icon.svg', import.meta.url);
  }, [troubled > 0]);
  return html`
    <a class="skip button" href="#main">Skip to the content</a>
    ${sidebar(path, stacks, stale)}
    <div class="content ${stale ? 'is-stale' : ''}">
      ${stale && staleBanner(stale)}
      <main id="main" tabindex="-1"><${Guarded} key=${path.slice(0, 2).join('/')}>${page}<//></main>
    </div>
    <${Actions} /><${Keys} />
  `;
}

/** The document holds no data, so there is nothing to draw until the event stream has answered. */
function Root() {
  const { known, stale } = useStore();
  if (known) return html`<${App} />`;
  return (
    stale &&
    html`<main class="gate">
      <p class="wordmark">tutti</p>
      <h1>${stale.status === 401 ? 'This browser is not signed in' : 'The daemon does not answer'}</h1>
      <p>Run <code>tutti ui</code> in a terminal, and open the address that it prints.</p>
    </main>`
  );
}

connect();
render(html`<${Root} />`, document.getElementById('app'));

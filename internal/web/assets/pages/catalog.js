import { useAnswer } from '../lib/api.js';
import { count } from '../lib/format.js';
import { param, setParams } from '../lib/router.js';
import { stateOf } from '../lib/states.js';
import { pathOf, store } from '../lib/store.js';
import { html, useEffect, useState } from '../lib/view.js';
import { Answered, Empty, Note, prose, Search } from '../parts/common.js';
import { stateIcon } from '../parts/icon.js';

/** An app's emoji or initial. A picture would have to come from someone else's server. */
export function emblem(app) {
  const hue = [...app.name].reduce((sum, character) => sum + character.codePointAt(0), 0) % 8;
  const emoji = /^\p{RGI_Emoji}$/v.test(app.icon ?? '');
  return html`<span class="emblem hue${hue} ${emoji ? 'emoji' : ''}" aria-hidden="true">${emoji ? app.icon : [...(app.title || app.name)][0].toUpperCase()}</span>`;
}

export const instancesOf = (app) => [...store.stacks.values()].filter(({ stack }) => stack.app === `${app.catalog}/${app.name}`);

export const instanceLink = (entry) => html`<a class="tag" href=${pathOf(entry.stack)}>${stateIcon(stateOf(entry))}${entry.stack.name}</a>`;

const tile = (app) => html`<li key="${app.catalog}/${app.name}" class="card app" data-app=${app.name}>
  ${emblem(app)}
  <div>
    <h2><a href="/catalog/${encodeURIComponent(app.catalog)}/${encodeURIComponent(app.name)}">${app.title}</a></h2>
    <p class="quiet">${[app.catalog, app.category].filter(Boolean).join(' · ')}</p>
  </div>
  ${app.problem ? html`<p class="about bad">It cannot be installed: ${app.problem}</p>` : html`<p class="about">${app.description}</p>`}
  <p class="instances">${instancesOf(app).map(instanceLink)}</p>
</li>`;

export function Catalog() {
  const [q, only] = [param('q'), param('catalog')];
  // Each search reads every app, so it waits for a pause in the typing.
  const [settled, settle] = useState(q);
  useEffect(() => {
    const timer = setTimeout(settle, 150, q);
    return () => clearTimeout(timer);
  }, [q]);
  const answer = useAnswer('/catalog', { q: settled });
  const listing = ({ catalogs, apps }) => {
    const shown = apps.filter((app) => !only || app.catalog === only);
    return html`
      ${catalogs.length > 1 &&
      html`<div class="toolbar" role="group" aria-label="Catalog">
        ${['', ...catalogs.map((one) => one.name)].map((name) => html`<button type="button" class="chip" aria-pressed=${name === only} onClick=${() => setParams({ catalog: name })}>${name || 'All'}</button>`)}
        <span class="spacer"></span><span class="quiet">${count(shown.length, 'app')}</span>
      </div>`}
      ${catalogs.map((one) => one.problem && html`<${Note}>${prose(one.problem)}<//>`)}
      ${shown.length ? html`<ul class="apps">${shown.map(tile)}</ul>` : html`<${Empty} title="No app mentions that"><p>The search looks at names, descriptions and tags.</p><//>`}
    `;
  };
  return html`
    <header class="page-head">
      <div><h1>Catalog</h1><p class="quiet">Any folder or repository of Compose files can be added, with <code>tutti catalog add</code>.</p></div>
      <${Search} label="Search apps" value=${q} onInput=${(typed) => setParams({ q: typed })} />
    </header>
    <${Answered} answer=${answer}>${listing}<//>
  `;
}

import { byName, count, place } from '../lib/format.js';
import { param, setParams } from '../lib/router.js';
import { inTrouble, isBroken, isUnderWay, look, rank, STATES, stateOf } from '../lib/states.js';
import { pathOf, store } from '../lib/store.js';
import { html } from '../lib/view.js';
import { importProject } from '../parts/actions.js';
import { address, Ago, Empty, isWeb, prose, Search } from '../parts/common.js';
import { stackLabel, stateIcon } from '../parts/icon.js';
import { headline } from '../parts/why.js';

/** Stacks that are up, those in trouble first. */
export function sortedStacks() {
  const weight = (entry) => (inTrouble(entry) ? rank(stateOf(entry)) : STATES.length + (stateOf(entry) === 'stopped'));
  const up = [...store.stacks.values()].filter(({ stack, operations }) => !stack.down || isUnderWay(operations[0]));
  return up.sort((a, b) => weight(a) - weight(b) || byName(a.stack, b.stack));
}

const NOTES = 13;

/** A stack's services as notes on a stave. Each stands one step above the highest that it waits for. */
function stave(services) {
  const pitches = new Map();
  const pitch = (service) => {
    if (!pitches.has(service)) {
      pitches.set(service, 0);
      const below = (service.links ?? []).filter((link) => link.waits && !link.stack && services.has(link.service));
      pitches.set(service, Math.max(0, ...below.map((link) => pitch(services.get(link.service)) + 1)));
    }
    return pitches.get(service);
  };
  const worst = [...services.values()].sort((a, b) => rank(a.state) - rank(b.state) || byName(a, b)).slice(0, NOTES);
  const notes = worst.sort((a, b) => pitch(a) - pitch(b) || byName(a, b));
  return html`<svg class="stave" width="280" height="44" aria-hidden="true">
    <path class="rules" d="M.5 6.5h279M.5 14.5h279M.5 22.5h279M.5 30.5h279M.5 38.5h279M.5 6.5v32m279 0v-32" />
    ${notes.map((service, i) => {
      const [x, y] = [8 + i * 20.5, 26.5 - (pitch(service) % 7) * 4];
      return html`<g><title>${service.name}: ${service.state}</title><circle cx=${x + 8} cy=${y + 8} r="9" />${stateIcon(service.state, { x, y })}</g>`;
    })}
  </svg>`;
}

const tally = (counts, order) => order.filter((word) => counts?.[word]).map((word) => `${counts[word]} ${word}`).join(', ');

function stackRow(entry) {
  const { stack, services, why, operations } = entry;
  const last = operations[0];
  const cause = why?.causes.find((one) => isBroken(one.state)) ?? why?.causes[0];
  const trouble = inTrouble(entry) && (stack.problem ?? (cause ? headline(cause) : last?.error));
  const links = [...services.values()].sort(byName).filter((one) => look(one.state).tone === 'good').flatMap((one) => (one.addresses ?? []).filter(isWeb).slice(0, 1).map((to) => address(to, one.name)));
  return html`<li key=${stack.id} class="row ${trouble ? 'troubled' : ''}" data-stack=${stack.id}>
    <div class="who">
      <a class="name" href=${pathOf(stack)}>${stack.name}</a>
      <p class="quiet">${[place(stack), stack.app, stack.on_demand && 'on demand'].filter(Boolean).join(' · ')}</p>
    </div>
    <div>${stackLabel(entry)}<p class="quiet">${tally(stack.services, STATES)}</p></div>
    ${stave(services)}
    <div class="latest">
      <p class="links">${links.slice(0, 3)}</p>
      <p class="quiet">${last && html`<span class=${last.outcome === 'failed' ? 'bad' : ''}>${last.kind} ${last.outcome}</span> <${Ago} time=${last.ended ?? last.began} />`}</p>
    </div>
    ${trouble && html`<p class="trouble">${prose(trouble)}</p>`}
  </li>`;
}

const projectRow = (project) => html`<li key=${project.name} class="row plain" data-project=${project.name}>
  <div class="who"><span class="name">${project.name}</span><p class="quiet">${project.dir}</p></div>
  <p class="quiet">${tally(project.instances, ['running', 'restarting', 'paused', 'created', 'exited'])}</p>
  <button type="button" aria-label="Import ${project.name}" onClick=${() => importProject(project.name)}>Import</button>
</li>`;

const keptRow = ({ stack }) => html`<li key=${stack.id} class="row plain" data-stack=${stack.id}>
  <div class="who"><a class="name" href=${pathOf(stack)}>${stack.name}</a><p class="quiet">${[place(stack), stack.app].filter(Boolean).join(' · ')}</p></div>
</li>`;

const group = (title, note, rows) => rows.length > 0 && html`<section aria-label=${title}><h2>${title} ${note && html`<span class="quiet">${note}</span>`}</h2><ul class="card rows">${rows}</ul></section>`;

export function Overview() {
  const matches = (...texts) => texts.join(' ').toLowerCase().includes(param('q').toLowerCase());
  const all = sortedStacks();
  const shown = all.filter(({ stack, services }) => matches(stack.name, place(stack), stack.app, ...services.keys()));
  const kept = [...store.stacks.values()].filter((entry) => !all.includes(entry) && (entry.stack.has_data || entry.stack.app) && matches(entry.stack.name));
  const projects = store.projects.filter((project) => matches(project.name));
  const troubled = all.filter(inTrouble).length;
  return html`
    <header class="page-head">
      <div>
        <h1>Overview</h1>
        ${all.length > 0 && html`<p class="quiet">${count(all.length, 'stack')}, ${count(all.reduce((sum, one) => sum + one.services.size, 0), 'service')}. ${troubled ? `${troubled} in trouble.` : 'Nothing is in trouble.'}</p>`}
      </div>
      <${Search} label="Filter stacks" value=${param('q')} onInput=${(q) => setParams({ q })} />
    </header>
    ${!all.length &&
    html`<${Empty} title="Nothing is playing yet">
      <p>Run <code>tutti up</code> in a folder with a Compose file, and it appears here.</p>
      <a class="button primary" href="/catalog">Or install an app</a>
    <//>`}
    ${all.length > 0 && !shown.length && !projects.length && !kept.length && html`<${Empty} title="No stack matches"><p>The filter looks at the names of stacks, targets and services.</p><//>`}
    ${group('In trouble', '', shown.filter(inTrouble).map(stackRow))}
    ${group('Stacks', '', shown.filter((entry) => !inTrouble(entry)).map(stackRow))}
    ${group('Compose projects', 'Importing one restarts nothing.', projects.map(projectRow))}
    ${group('Down, with data kept', '', kept.map(keptRow))}
  `;
}

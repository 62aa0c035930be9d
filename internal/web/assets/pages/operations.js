import { apiURL, follow, post, useAnswer, whileVisible } from '../lib/api.js';
import { byName, capital } from '../lib/format.js';
import { isUnderWay } from '../lib/states.js';
import { pathOf, routeOf } from '../lib/store.js';
import { html, memo, useEffect, useState } from '../lib/view.js';
import { attempt } from '../parts/actions.js';
import { address, Ago, Answered, Empty, Failure, isWeb, Loading, Note, prose, Took } from '../parts/common.js';
import { asState, icon, outcomeLabel, stateIcon } from '../parts/icon.js';
import { notices } from '../parts/plan.js';
import { Why } from '../parts/why.js';

/** Changes whenever an operation begins or ends. */
export const progressOf = (entry) => entry.operations.map((one) => one.id + one.outcome).join();

export function Operations({ entry }) {
  const answer = useAnswer(`${routeOf(entry.stack.id)}/operations`, {}, progressOf(entry));
  const row = (one) => html`<tr key=${one.id}>
    <td>${outcomeLabel(one.outcome)}</td>
    <th scope="row"><a href=${pathOf(entry.stack, 'operations', one.id)}>${one.kind}</a></th>
    <td class="what">${prose([one.revision && `revision ${one.revision}`, one.cause, one.error].filter(Boolean).join(' · '))}</td>
    <td class="number"><${Took} of=${one} /></td>
    <td class="number quiet"><${Ago} time=${one.began} /></td>
  </tr>`;
  return html`<${Answered} answer=${answer}>
    ${(operations) =>
      operations.length
        ? html`<div class="card"><table class="list">
            <thead><tr><th>Outcome</th><th>Operation</th><th class="what">About</th><th class="number">Took</th><th class="number">Began</th></tr></thead>
            <tbody>${operations.map(row)}</tbody>
          </table></div>`
        : html`<${Empty} title="No operation yet"><p>This machine has not changed the stack.</p><//>`}
  <//>`;
}

/** Follows an operation. `running` is the event stream's word: the next daemon takes an interrupted one up again. */
function useOperation(id, running) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    if (running && state.ended) setRound(round + 1);
  }, [running, state.ended && state.operation?.outcome === 'interrupted']);
  useEffect(() => {
    let [tasks, told] = [];
    const connect = () => {
      [tasks, told] = [new Map(), []];
      return apiURL(`/operations/${encodeURIComponent(id)}`, { follow: true });
    };
    const events = (batch) => {
      for (const { data } of batch) {
        for (const task of data.tasks ?? []) tasks.set(task.id, task);
        told = told.concat(data.notices ?? []);
      }
      setState({ operation: { ...batch.at(-1).data, tasks: [...tasks.values()], notices: told } });
    };
    return whileVisible(() => follow({ address: connect, events, lost: (problem) => problem && setState({ problem }), ended: () => setState((before) => ({ ...before, ended: true })) }));
  }, [round]);
  return state;
}

/** Each task after its parent, with its depth. */
function inTreeOrder(tasks) {
  const known = new Set(tasks.map((task) => task.id));
  const children = Map.groupBy(tasks.toSorted((a, b) => b.id - a.id), (task) => (known.has(task.parent) ? task.parent : 0));
  const ordered = [];
  for (const pending = (children.get(0) ?? []).map((task) => [task, 0]); pending.length; ) {
    const [task, depth] = pending.pop();
    ordered.push([task, depth]);
    pending.push(...(children.get(task.id) ?? []).map((child) => [child, depth + 1]));
  }
  return ordered;
}

const Task = memo(({ task, depth, from, width }) => html`<li data-task=${task.name} data-outcome=${task.outcome}>
  <details open=${task.outcome === 'failed' || undefined}>
    <summary>
      <span class="task-name" style=${{ paddingLeft: `${Math.min(depth, 10) * 18}px` }}>${depth > 0 && html`<i class="branch"></i>`}${stateIcon(asState(task.outcome))}<strong>${task.name}</strong></span>
      <span class="detail ${task.outcome === 'failed' ? 'bad' : 'quiet'}">${task.outcome !== 'succeeded' && task.outcome !== 'running' && html`<b>${task.outcome === 'skipped' && task.began ? 'cut short' : task.outcome}</b>`}${task.detail}</span>
      <span class="track" aria-hidden="true">${task.began && html`<i class=${task.outcome} style=${{ left: `${from}%`, width: `${width}%` }}></i>`}</span>
      <span class="number"><${Took} of=${task} /></span>
      ${icon('right')}
    </summary>
    <div class="task-body">
      ${task.step && html`<p class="quiet">${prose(capital(task.step))}</p>`}
      ${task.log?.length ? html`<pre class="evidence" tabindex="0">${task.logged > task.log.length && `… ${task.logged - task.log.length} earlier lines\n`}${task.log.join('\n')}</pre>` : html`<p class="quiet">It has logged nothing.</p>`}
    </div>
  </details>
</li>`);

function tree(operation) {
  const began = Date.parse(operation.began);
  const last = Math.max(began, ...operation.tasks.map((task) => Date.parse(task.ended ?? task.began ?? operation.began)));
  const end = isUnderWay(operation) ? Date.now() : operation.ended ? Date.parse(operation.ended) : last;
  const share = (time) => Math.round((100 * Math.max(0, time - began)) / Math.max(end - began, 1));
  return inTreeOrder(operation.tasks).map(([task, depth]) => {
    const from = task.began ? Math.min(share(Date.parse(task.began)), 99) : 0;
    return html`<${Task} key=${task.id} task=${task} depth=${depth} from=${from} width=${share(task.ended ? Date.parse(task.ended) : end) - from} />`;
  });
}

/** Where the stack is reached, once its latest change has come true. */
function arrival({ stack, services }) {
  const reachable = [...services.values()].sort(byName).filter((one) => one.addresses?.length);
  const front = reachable.flatMap((one) => one.addresses).find(isWeb);
  return html`<section class="arrival" aria-label="Result">
    ${stateIcon('ready')}
    <div>
      <h2>${stack.name} is up</h2>
      <p class="follow">${reachable.slice(0, 8).map((one) => html`<span>${one.name} ${one.addresses.map((to) => address(to))}</span>`)}</p>
      ${stack.cluster && html`<p><code>tutti -p ${stack.name} forward</code> brings it to this machine.</p>`}
    </div>
    ${stack.app && front ? html`<a class="button primary" href=${front} target="_blank" rel="noopener noreferrer">Open ${stack.name}${icon('out')}</a>` : html`<a class="button" href=${pathOf(stack)}>See its services</a>`}
  </section>`;
}

function ending(entry, operation) {
  const { stack } = entry;
  const latest = entry.operations[0]?.id === operation.id;
  const kept = [...(operation.kept_volumes ?? []), ...(operation.kept_resources ?? [])];
  if (operation.outcome === 'succeeded') {
    if (kept.length) return html`<${Note} state="completed" tone="idle">Its data is kept: ${kept.join(', ')}.<//>`;
    return latest && stack.ok && ['up', 'rollback'].includes(operation.kind) && arrival(entry);
  }
  if (operation.outcome === 'failed') {
    return html`<${Why} stack=${stack} diagnosis=${operation.diagnosis} title="Why it failed" settled=${!latest} undoable=${operation.revision === stack.revision}>
      ${!operation.diagnosis?.causes.length && html`<p>${prose(capital(operation.error ?? ''))}</p>`}
      ${operation.rolled_back_to > 0 && html`<p>It was rolled back to revision ${operation.rolled_back_to}.</p>`}
    <//>`;
  }
  if (isUnderWay(operation)) return null;
  return html`<${Note} state=${operation.outcome}>
    ${prose(capital(operation.error ?? 'the daemon ended before it did'))}. What was done so far stays.
    ${operation.successor && html` <a href=${pathOf(stack, 'operations', operation.successor)}>Follow its successor</a>`}
  <//>`;
}

export function Operation({ entry, id }) {
  const { operation, problem } = useOperation(id, isUnderWay(entry.operations.find((one) => one.id === id)));
  const elsewhere = operation && entry.stack.id && operation.stack !== entry.stack.name;
  if (elsewhere) return html`<${Empty} title="That operation is another stack’s"><a class="button" href="/stacks/${operation.stack}/operations/${operation.id}">See it under ${operation.stack}</a><//>`;
  if (!operation) return problem ? html`<${Failure} error=${problem} />` : html`<${Loading} />`;
  const done = operation.tasks.filter((task) => task.outcome === 'succeeded').length;
  return html`
    <div class="section-head operation" data-outcome=${operation.outcome}>
      <h2>${capital(operation.kind)} <span role="status">${outcomeLabel(operation.outcome)}</span></h2>
      <p class="quiet">${done} of ${operation.tasks.length} done${operation.revision > 0 && ` · revision ${operation.revision}`}${operation.cause && ` · ${operation.cause}`} · <${Ago} time=${operation.began} /> · ${isUnderWay(operation) ? 'running for' : operation.ended && 'took'} <${Took} of=${operation} /></p>
      <span class="spacer"></span>
      ${isUnderWay(operation) && html`<button type="button" onClick=${() => attempt(post(`/operations/${operation.id}/cancel`, {}, { force: true }))}>${icon('close')}Cancel</button>`}
    </div>
    ${ending(entry, operation)} ${notices(operation.notices)}
    <div class="card">
      <ul class="tasks">${tree(operation)}</ul>
      ${!operation.tasks.length && html`<p class="nothing">${isUnderWay(operation) ? 'Making its plan…' : 'It had no task.'}</p>`}
    </div>
  `;
}

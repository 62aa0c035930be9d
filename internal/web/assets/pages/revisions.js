import { useAnswer } from '../lib/api.js';
import { capital } from '../lib/format.js';
import { param, setParams, withParams } from '../lib/router.js';
import { pathOf, routeOf } from '../lib/store.js';
import { html } from '../lib/view.js';
import { rollBack } from '../parts/actions.js';
import { Ago, Answered, Empty, prose } from '../parts/common.js';
import { outcomeLabel } from '../parts/icon.js';
import { Steps } from '../parts/plan.js';
import { progressOf } from './operations.js';

function summary(revision) {
  const steps = (revision.steps ?? []).map((step) => `${step.action} ${step.service}`);
  const named = steps.length > 4 ? `${steps.slice(0, 4).join(', ')} and ${steps.length - 4} more` : steps.join(', ');
  return [revision.imported && 'imported', revision.rollback_of && `back to ${revision.rollback_of}`, named].filter(Boolean).join(' · ');
}

function Difference({ stack, from, to }) {
  const answer = useAnswer(`${routeOf(stack.id)}/difference?from=${from}&to=${to}`);
  return html`<${Answered} answer=${answer}>${(steps) => (steps.length ? html`<${Steps} steps=${steps} />` : html`<p class="quiet">Revisions ${from} and ${to} are the same.</p>`)}<//>`;
}

function History({ entry: { stack }, revisions }) {
  const numbers = revisions.map((one) => one.revision).reverse();
  const to = Number(param('to')) || numbers[0];
  const from = Number(param('from')) || numbers.find((n) => n < to);
  const pick = (name, value) => html`<select name=${name} aria-label="${capital(name)} revision" value=${value ?? ''} onChange=${(event) => setParams({ from, to, [name]: event.target.value })}>
    ${!value && html`<option value="">nothing</option>`}${numbers.map((n) => html`<option value=${n}>revision ${n}</option>`)}
  </select>`;
  const row = (one) => html`<li key=${one.revision} class="revision ${one.revision === to ? 'chosen' : ''}" data-revision=${one.revision}>
    <a class="ordinal" href=${withParams({ to: one.revision, from: '' })} aria-label="What revision ${one.revision} changed">${one.revision}</a>
    <div>
      <p>${outcomeLabel(one.outcome)} <span class="quiet"><${Ago} time=${one.at} /></span> ${one.operation && html`<a href=${pathOf(stack, 'operations', one.operation)}>Tasks</a>`}</p>
      <p class="quiet">${summary(one)}</p>
      ${one.error && html`<p class="bad reason" title=${one.error}>${prose(one.error)}</p>`}
    </div>
    ${one.revision === numbers[0] && !stack.down
      ? html`<span class="tag">present</span>`
      : !one.lost && html`<button type="button" aria-label="Roll back to revision ${one.revision}" onClick=${() => rollBack(stack, one.revision)}>Roll back…</button>`}
  </li>`;
  return html`<div class="split open history">
    <ul class="card">${revisions.toReversed().map(row)}</ul>
    <section class="card difference" aria-label="Difference">
      <h2>From ${pick('from', from)} to ${pick('to', to)}</h2>
      ${from ? html`<${Difference} stack=${stack} from=${from} to=${to} />` : html`<${Steps} steps=${revisions.find((one) => one.revision === to)?.steps ?? []} />`}
      <p class="quiet footnote">Values that may be secrets are hidden here. <code>tutti history FROM TO --show-values</code> has them.</p>
    </section>
  </div>`;
}

export function Revisions({ entry }) {
  const answer = useAnswer(`${routeOf(entry.stack.id)}/revisions`, {}, `${entry.stack.revision} ${progressOf(entry)}`);
  return html`<${Answered} answer=${answer}>
    ${(revisions) => (revisions.length ? html`<${History} entry=${entry} revisions=${revisions} />` : html`<${Empty} title="No revision yet"><p>Each change that is applied becomes one.</p><//>`)}
  <//>`;
}

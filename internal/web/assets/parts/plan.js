import { capital, count } from '../lib/format.js';
import { html } from '../lib/view.js';
import { Note, prose } from './common.js';
import { outcomeLabel } from './icon.js';

const MARKS = { create: ['+', 'good'], remove: ['−', 'bad'], update: ['~', 'warn'], replace: ['~', 'warn'], scale: ['~', 'warn'], keep: ['=', 'idle'] };

const value = (text) => (text ? html`<code>${text}</code>` : html`<span class="quiet">none</span>`);

const HIDDEN = '(hidden)';

const changeRow = ({ field, from, to }) => html`<tr>
  <th scope="row">${field}</th>
  ${from === HIDDEN && to === HIDDEN ? html`<td colspan="2" class="quiet">changes; its values are hidden</td>` : html`<td class="before">${value(from)}</td><td class="after">${value(to)}</td>`}
</tr>`;

export const changeTable = (changes) => html`<table class="changes">
  <colgroup><col /><col /><col /></colgroup>
  <tbody>${changes.map(changeRow)}</tbody>
</table>`;

function step({ action, service, reason, changes, instances, downtime, data, outcome }) {
  const [mark, tone] = MARKS[action] ?? ['›', 'busy'];
  return html`<li class="step" data-action=${action}>
    <span class="mark ${tone}" aria-hidden="true">${mark}</span>
    <div>
      <p><span class=${tone}>${action}</span> <strong>${service}</strong> <span class="quiet">· ${prose(reason)}</span> ${outcome && outcomeLabel(outcome)}</p>
      ${changes?.length > 0 && changeTable(changes)}
      ${instances?.length > 0 && !(instances.length === 1 && action === 'remove') && html`<p class="impact quiet">${instances.map((one) => one.name).join(', ')}</p>`}
      ${downtime && html`<p class="impact"><b>Downtime</b> ${prose(downtime)}</p>`}
      ${data?.map((note) => html`<p class="impact"><b>Data</b> ${prose(note)}</p>`)}
    </div>
  </li>`;
}

export const Steps = ({ steps }) => html`<ul class="steps">${steps.map(step)}</ul>`;

export const notices = (list) => list?.map((notice) => html`<${Note}>${notice.service && html`<strong>${notice.service}: </strong>`}${prose(notice.message)}<//>`);

export const privileges = (list) => html`<ul class="privileges">
  ${list.map((one) => html`<li>${one.service ? html`<strong>${one.service}</strong> ${one.what}` : capital(one.what)}${one.detail && html`: <code>${one.detail}</code>`}</li>`)}
</ul>`;

export const stepsOf = (plan) => [...(plan.steps ?? []), ...(plan.resources ?? []).map((one) => ({ ...one, service: `${one.kind} ${one.name}` }))];

export function Plan({ plan }) {
  const [steps, alone] = [stepsOf(plan), plan.unchanged ?? []];
  return html`<div class="plan">
    ${plan.cluster && html`<p class="quiet">In the namespace <strong>${plan.cluster.namespace}</strong> of <strong>${plan.cluster.context}</strong>.</p>`}
    ${steps.every((one) => one.action === 'keep') && html`<p>There is nothing to do.</p>`}
    ${steps.length > 0 && html`<${Steps} steps=${steps} />`}
    ${alone.length > 0 && html`<p class="quiet">Left alone: ${alone.length > 12 ? count(alone.length, 'service') : alone.map((one) => one.service).join(', ')}</p>`}
    ${notices(plan.notices)}
  </div>`;
}

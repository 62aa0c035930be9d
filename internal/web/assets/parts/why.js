import { url } from '../lib/api.js';
import { capital } from '../lib/format.js';
import { isBroken, look } from '../lib/states.js';
import { pathOf } from '../lib/store.js';
import { html } from '../lib/view.js';
import { act, rollBack } from './actions.js';
import { prose } from './common.js';
import { stateIcon } from './icon.js';

export const headline = (cause) => `${cause.service} ${cause.state === 'failed' ? 'failed' : `is ${cause.state}`}${cause.reason ? `: ${cause.reason}` : ''}`;

// The page has buttons for the steps that a command line is told to type.
const hasButton = (next = '') => /^tutti (logs|start) /.test(next);

function cause(stack, one) {
  const waiting = [...new Set(one.blocked?.map((wait) => wait.service))];
  const next = one.next?.startsWith('tutti ') ? `run \`${one.next}\`` : one.next;
  return html`<li>
    <h3>${stateIcon(one.state)}<span>${prose(headline(one))}</span></h3>
    ${one.check && html`<pre class="evidence"><span class="quiet">check │ </span>${one.check}</pre>`}
    ${one.lines?.length > 0 && html`<pre class="evidence" tabindex="0">${one.lines.map((line) => html`<span class="quiet source">${one.instance ?? one.service} │ </span>${line}${'\n'}`)}</pre>`}
    <p class="follow">
      ${waiting.length > 0 && html`<span>Holds up <strong>${waiting.slice(0, 8).join(', ')}</strong>${waiting.length > 8 && ` and ${waiting.length - 8} more`}.</span>`}
      ${next && !hasButton(one.next) && !(stack.app && one.next.includes('tutti up')) && html`<span>${prose(capital(next))}.</span>`}
      ${one.instance && one.state !== 'stopped' && html`<a href=${url(pathOf(stack, 'logs'), { service: one.service })}>Read its log</a>`}
      ${one.next?.startsWith('tutti start ') && html`<button type="button" onClick=${() => act(stack.id, 'start', one.service)}>Start ${one.service}</button>`}
    </p>
  </li>`;
}

const SHOWN = 3;

/** The root causes, with the ways out that this page has. */
export function Why({ stack, diagnosis, title = 'Why', settled, undoable = true, children }) {
  const causes = diagnosis?.causes ?? [];
  const broken = !causes.length || causes.some((one) => isBroken(one.state));
  const draw = (some) => html`<ul>${some.map((one) => cause(stack, one))}</ul>`;
  return html`<section class="why ${causes.length ? look(causes[0].state).tone : 'bad'}" aria-label="Why">
    <h2>${title}</h2>
    ${children} ${draw(causes.slice(0, SHOWN))}
    ${causes.length > SHOWN && html`<details><summary>${causes.length - SHOWN} more</summary>${draw(causes.slice(SHOWN))}</details>`}
    ${broken &&
    !stack.down &&
    !settled &&
    html`<p class="follow ways">
      ${diagnosis?.serving > 0 && html`<span>Revision ${diagnosis.serving} is still serving.</span>`}
      ${stack.app && html`<a class="button primary" href=${pathOf(stack, 'settings')}>Correct the answers</a>`}
      ${stack.revision > 1 && diagnosis?.serving !== stack.revision && undoable && html`<button type="button" onClick=${() => rollBack(stack)}>Roll back…</button>`}
    </p>`}
  </section>`;
}

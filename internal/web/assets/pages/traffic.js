import { apiURL, follow, whileVisible } from '../lib/api.js';
import { byName, bytes, capital, clock, count } from '../lib/format.js';
import { go, param, setParams, withParams } from '../lib/router.js';
import { routeOf } from '../lib/store.js';
import { html, memo, useEffect, useState } from '../lib/view.js';
import { Empty, Failure, Loading, Note, prose, Search } from '../parts/common.js';
import { icon, stateLabel } from '../parts/icon.js';

const KEPT = 500;

function useExchanges(id, service) {
  const [state, setState] = useState({});
  useEffect(() => {
    const exchanges = new Map();
    let [after, notes] = [];
    setState({});
    const address = () => apiURL(`${routeOf(id)}/traffic`, { service, follow: true, after, tail: after ? null : KEPT });
    const events = (batch) => {
      for (const { data } of batch) {
        [after, notes] = [data.cursor ?? after, data.notes ?? notes];
        for (const exchange of data.exchanges ?? []) exchanges.set(exchange.id, exchange);
      }
      for (const old of [...exchanges.keys()].slice(0, -KEPT)) exchanges.delete(old);
      setState({ notes, exchanges: [...exchanges.values()].reverse() });
    };
    return whileVisible(() => follow({ address, events, lost: (problem) => problem && setState({ problem }) }));
  }, [id, service]);
  return state;
}

function status({ status: code, open, error }) {
  if (open && !code) return stateLabel('starting', 'open');
  return stateLabel(error || !code || code >= 500 ? 'failed' : code >= 400 ? 'unhealthy' : open ? 'starting' : 'completed', code || 'none');
}

const took = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

const Row = memo(({ exchange, href, chosen }) => html`<tr class=${chosen ? 'chosen' : ''} onClick=${(event) => !event.target.closest('a') && go(href)}>
  <td>${status(exchange)}</td>
  <th scope="row"><a href=${href}><b>${exchange.method}</b> ${exchange.path}</a></th>
  <td class="quiet optional">${exchange.caller}</td>
  <td class="number">${took(exchange.duration_ms)}</td>
  <td class="number quiet optional">${bytes(exchange.response.size)}</td>
  <td class="number quiet">${clock(exchange.time).slice(0, 8)}</td>
</tr>`);

/** Indents JSON by its punctuation, since parsing it would round its long numbers. */
function indented(body) {
  try {
    if (typeof JSON.parse(body) !== 'object') return body;
  } catch {
    return body;
  }
  let depth = 0;
  const newline = (by) => {
    depth += by;
    return `\n${'  '.repeat(Math.min(depth, 20))}`;
  };
  const after = { '{': () => `{${newline(1)}`, '[': () => `[${newline(1)}`, '}': () => `${newline(-1)}}`, ']': () => `${newline(-1)}]`, ',': () => `,${newline(0)}`, ':': () => ': ' };
  return body.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => after[token]?.() ?? token.trim());
}

const fields = (named = {}) => Object.entries(named).flatMap(([name, values]) => values.map((value) => html`<dt>${name}</dt><dd>${value}</dd>`));

const message = (title, part) => html`<section>
  <h3>${title} <span class="quiet">${bytes(part.size)}</span></h3>
  <dl class="fields">${fields(part.headers)}${fields(part.trailers)}</dl>
  ${part.headers_truncated && html`<p class="quiet">Some fields were not kept.</p>`}
  ${part.body && html`<pre class="evidence" tabindex="0">${indented(part.body)}</pre>`}
  ${part.body_truncated && html`<p class="quiet">Only the beginning was kept.</p>`}
  ${part.body_omitted && html`<p class="quiet">The body is not shown: ${part.body_omitted}.</p>`}
</section>`;

function Detail({ stack, service, id, open }) {
  const [{ exchange, problem, ended }, setState] = useState({});
  useEffect(() => {
    const events = (batch) => {
      const found = batch.flatMap(({ data }) => data.exchanges ?? []).at(-1);
      if (found) setState({ exchange: found });
    };
    const address = () => apiURL(`${routeOf(stack.id)}/traffic`, { service, id, headers: true, bodies: true });
    return follow({ address, events, lost: (error) => error && setState({ problem: error }), ended: () => setState((before) => ({ ...before, ended: true })) });
  }, [open]);
  const facts = exchange && { Time: clock(exchange.time), Took: took(exchange.duration_ms), From: exchange.caller, To: exchange.instance ?? exchange.backend, Protocol: exchange.protocol, 'gRPC status': exchange.grpc_status };
  return html`<aside class="card exchange" aria-label="Exchange">
    <header>
      <h2>${exchange ? html`${status(exchange)} <span>${exchange.method} ${exchange.path}</span>` : 'Exchange'}</h2>
      <a class="button bare" aria-label="Close" href=${withParams({ id: '' })}>${icon('close')}</a>
    </header>
    ${exchange
      ? html`${exchange.error && html`<${Note} state="failed" tone="bad">${capital(exchange.error)}<//>`}
          <dl class="fields facts">${Object.entries(facts).map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>
          ${message('Request', exchange.request)}${message('Response', exchange.response)}`
      : problem ? html`<${Failure} error=${problem} />` : ended ? html`<p class="quiet">The gateway keeps only recent exchanges, and no longer has this one.</p>` : html`<${Loading} />`}
  </aside>`;
}

function Exchanges({ stack, service, services }) {
  const { exchanges, notes, problem } = useExchanges(stack.id, service);
  const [chosen, filter] = [param('id'), param('q').toLowerCase()];
  const shown = exchanges?.filter((one) => `${one.status} ${one.method} ${one.path} ${one.caller}`.toLowerCase().includes(filter));
  return html`
    <div class="toolbar">
      <select aria-label="Service" value=${service} onChange=${(event) => setParams({ service: event.target.value, id: '' })}>${services.map((one) => html`<option>${one.name}</option>`)}</select>
      <${Search} label="Filter exchanges" value=${param('q')} onInput=${(q) => setParams({ q })} />
      <span class="spacer"></span>
      ${exchanges && html`<span class="quiet">${count(shown.length, 'exchange')}</span>`}
    </div>
    ${problem && html`<${Failure} error=${problem} />`}
    <div class="split ${chosen ? 'open' : ''}">
      ${!problem &&
      html`<div class="card">
        <table class="exchanges">
          <thead><tr><th>Status</th><th>Request</th><th class="optional">Caller</th><th class="number">Took</th><th class="number optional">Size</th><th class="number">At</th></tr></thead>
          <tbody>${shown?.map((one) => html`<${Row} key=${one.id} exchange=${one} href=${withParams({ service, id: one.id })} chosen=${one.id === chosen} />`)}</tbody>
        </table>
        ${!shown ? html`<${Loading} />` : !shown.length && html`<p class="nothing">${exchanges.length ? 'No exchange passes the filter.' : `Nothing has called ${service} yet. Requests appear as they arrive.`}</p>`}
      </div>`}
      ${chosen && html`<${Detail} key=${chosen} stack=${stack} service=${service} id=${chosen} open=${exchanges?.find((one) => one.id === chosen)?.open} />`}
    </div>
    ${notes?.map((note) => html`<p class="quiet footnote">${prose(capital(note))}.</p>`)}
  `;
}

export function Traffic({ entry }) {
  const services = [...entry.services.values()].filter((one) => one.recorded || one.name === param('service')).sort(byName);
  if (services.length) return html`<${Exchanges} stack=${entry.stack} service=${param('service') || services[0].name} services=${services} />`;
  return html`<${Empty} title="No traffic is recorded">
    ${entry.stack.target === 'local'
      ? html`<p>Requests are recorded where they pass an HTTP endpoint, as in <code>x-tutti: {endpoints: {http: {port: 8080}}}</code>.</p>`
      : html`<p>Only a stack on this machine has a gateway that records it.</p>`}
  <//>`;
}

import { plainText, styled } from '../lib/ansi.js';
import { apiURL, download, follow, whileVisible } from '../lib/api.js';
import { byName, clock, count } from '../lib/format.js';
import { KEPT_LINES, Logbook } from '../lib/logbook.js';
import { param, setParams } from '../lib/router.js';
import { routeOf } from '../lib/store.js';
import { html, memo, useEffect, useLayoutEffect, useMemo, useReducer, useRef, useState } from '../lib/view.js';
import { attempt } from '../parts/actions.js';
import { Failure, Search } from '../parts/common.js';
import { icon } from '../parts/icon.js';

const ROW = 20;
const OVERSCAN_ROWS = 30;

/** Splits a line's runs where the search matches. */
function marked(raw, search) {
  const runs = styled(raw);
  const [lower, hits] = [search && plainText(raw).toLowerCase(), []];
  for (let at = search ? lower.indexOf(search) : -1; at >= 0 && hits.length < 100; at = lower.indexOf(search, at + search.length)) hits.push(at, at + search.length);
  let offset = 0;
  return runs.map(({ text, classes }) => {
    const start = offset;
    offset += text.length;
    const cuts = [start, ...hits.filter((at) => at > start && at < offset), offset];
    const pieces = cuts.slice(1).map((end, i) => {
      const piece = text.slice(cuts[i] - start, end - start);
      return hits.findLastIndex((at) => at <= cuts[i]) % 2 === 0 ? html`<mark>${piece}</mark>` : piece;
    });
    return classes ? html`<span class=${classes}>${pieces}</span>` : pieces;
  });
}

const Line = memo(({ line, name, hue, search, current }) => html`<div class="log-line ${line.note ? 'note' : ''} ${line.stderr ? 'stderr' : ''} ${current ? 'current' : ''}">
  <time title=${line.time}>${clock(line.at)}</time><b class="hue${hue}">${name}</b><span>${marked(line.raw, search)}</span>
</div>`);

function useLogbook(entry, service, index) {
  const [, redraw] = useReducer((n) => n + 1, 0);
  const [problem, setProblem] = useState(null);
  const book = useMemo(() => new Logbook(), [service, index]);
  useEffect(() => {
    const instances = [...entry.services.values()].filter((one) => !service || one.name === service).flatMap((one) => one.instances).length;
    // The tail is each instance's, and one of them may have written nearly all.
    const tail = Math.max(2000, Math.min(KEPT_LINES, Math.floor((3 * KEPT_LINES) / Math.max(instances, 1))));
    let frame;
    const address = () => {
      book.expectRepeats();
      return apiURL(`${routeOf(entry.stack.id)}/logs`, { service, index, follow: true, tail, since: book.newest });
    };
    const events = (batch) => {
      for (const { data } of batch) book.add(data);
      setProblem(null);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(redraw);
    };
    setProblem(null);
    return whileVisible(() => follow({ address, events, lost: setProblem }));
  }, [book]);
  return { book, problem };
}

/** Draws only the lines in view, so that its speed does not depend on how many there are. */
function Pane({ book, search, current, paused, drawLine, children }) {
  const pane = useRef();
  const [{ top, height }, setView] = useState({ top: 0, height: 800 });
  const [sticks, stick] = useState(true);
  const seen = useRef({ shifted: book.shifted, top: 0 });
  const measure = () => pane.current && setView({ top: pane.current.scrollTop, height: pane.current.clientHeight });
  const scrolled = () => {
    const { scrollTop, scrollHeight, clientHeight } = pane.current;
    const atEnd = scrollHeight - scrollTop - clientHeight < ROW;
    // Lines that arrive move the end away, which is not the reader leaving it.
    if (atEnd || scrollTop < seen.current.top) stick(atEnd);
    seen.current.top = scrollTop;
    measure();
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(pane.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (current === undefined) return;
    stick(false);
    pane.current.scrollTop = current * ROW - pane.current.clientHeight / 2;
  }, [current === undefined ? null : book.shown[current], search]);
  useLayoutEffect(() => {
    const shift = book.shifted - seen.current.shifted;
    if (sticks && current === undefined) pane.current.scrollTop = pane.current.scrollHeight;
    else if (shift > 0) pane.current.scrollTop -= shift * ROW;
    if (shift || (sticks && current === undefined)) seen.current = { shifted: book.shifted, top: pane.current.scrollTop };
  });
  const rows = Math.ceil(height / ROW);
  const topRow = sticks && current === undefined ? book.shown.length - rows : Math.floor(top / ROW);
  const first = Math.max(0, Math.min(topRow, book.shown.length - rows) - OVERSCAN_ROWS);
  const lines = book.shown.slice(first, first + rows + 2 * OVERSCAN_ROWS);
  return html`<div class="log-frame card">
    <div class="log" ref=${pane} onScroll=${scrolled} tabindex="0" role="region" aria-label="Log lines">
      <div style=${{ height: `${book.shown.length * ROW}px`, paddingTop: `${first * ROW}px` }}>${lines.map((line, i) => drawLine(line, first + i === current))}</div>
    </div>
    ${children}
    ${!sticks && !paused && current === undefined && html`<button type="button" class="primary to-end" onClick=${() => stick(true)}>${icon('down')}Follow</button>`}
  </div>`;
}

export function Logs({ entry }) {
  const { stack } = entry;
  const [service, index] = [param('service'), param('index')];
  const view = { search: param('q'), onlyMatches: param('only') !== '', onlyErrors: param('stderr') !== '' };
  const { book, problem } = useLogbook(entry, service, index);
  const [paused, pause] = useState(false);
  const [match, setMatch] = useState(null);
  // An effect that waited for the next frame would undo a key that was pressed before then.
  useLayoutEffect(() => setMatch(null), [book, view.search, view.onlyMatches, view.onlyErrors]);
  useLayoutEffect(() => pause(false), [book]);
  book.refresh(view, paused);

  const place = match && book.matches.findIndex((at) => book.shown[at] === match);
  const step = (by) => {
    const next = match && place >= 0 ? (place + by + book.matches.length) % book.matches.length : book.matches.length - 1;
    setMatch(book.shown[book.matches[next]] ?? null);
  };
  const pressed = (event) => (event.key === 'Enter' ? step(event.shiftKey ? 1 : -1) : event.key === 'Escape' && setMatch(null));
  const services = [...entry.services.values()].sort(byName);
  const hues = new Map(services.map((one, i) => [one.name, i % 8]));
  const search = view.search.toLowerCase();
  const short = (instance) => (instance.startsWith(`${stack.name}-`) ? instance.slice(stack.name.length + 1) : instance);
  const width = Math.min(28, Math.max(4, ...[...book.instances].map((name) => short(name).length)));
  const drawLine = (line, current) => html`<${Line} key=${line.number} line=${line} name=${short(line.instance).slice(-width).padEnd(width)} hue=${hues.get(line.service) ?? 0} search=${search} current=${current} />`;
  const chosen = ({ target }) => setParams({ service: target.value.split(' ')[0], index: target.value.split(' ')[1] });
  const check = (name, label) => html`<label class="inline"><input type="checkbox" name=${name} checked=${param(name) !== ''} onChange=${(event) => setParams({ [name]: event.target.checked && 1 })} />${label}</label>`;
  return html`
    <div class="toolbar">
      <select aria-label="Service" value=${index ? `${service} ${index}` : service} onChange=${chosen}>
        <option value="">All services</option>
        ${services.map((one) => [
          html`<option value=${one.name}>${one.name}</option>`,
          (one.instances.length > 1 || (index && one.name === service)) && one.instances.map((instance) => html`<option value="${one.name} ${instance.index}">${`\u2003${instance.name}`}</option>`),
        ])}
      </select>
      <${Search} label="Search" value=${view.search} onInput=${(q) => setParams({ q })} onKeyDown=${pressed} />
      ${search &&
      html`<span class="quiet matches">${match && place >= 0 ? `${place + 1} of ` : ''}${book.matches.length.toLocaleString('en')} found</span>
        <button type="button" class="bare" aria-label="Earlier match" title="Earlier match (Enter)" onClick=${() => step(-1)}>${icon('up')}</button>
        <button type="button" class="bare" aria-label="Later match" title="Later match (Shift+Enter)" onClick=${() => step(1)}>${icon('down')}</button>`}
      ${check('only', 'Only matches')} ${check('stderr', 'Only stderr')}
      <span class="spacer"></span>
      <button type="button" class=${paused ? 'primary' : ''} aria-keyshortcuts="p" onClick=${() => pause(!paused)}>${paused ? [icon('play'), 'Resume'] : [icon('pause'), 'Pause']}</button>
      <button type="button" onClick=${() => attempt(download(`${routeOf(stack.id)}/logs.txt`, { service, index }, `${service || stack.name}.log`))}>${icon('save')}Download</button>
    </div>
    ${problem && html`<${Failure} error=${problem} />`}
    <${Pane} key="${service} ${index}" book=${book} search=${search} current=${match && place >= 0 ? book.matches[place] : undefined} paused=${paused} drawLine=${drawLine}>
      ${!book.shown.length && html`<p class="nothing">${book.lines.length ? 'No line passes the filter.' : 'Nothing has been written yet. New lines appear as they come.'}</p>`}
    <//>
    <p class="quiet footnote log-count">
      ${book.shown.length < book.lines.length && !paused ? `${book.shown.length.toLocaleString('en')} of ${count(book.lines.length, 'line')}` : count(book.shown.length, 'line')}
      ${paused && ` · paused, ${book.unseen.toLocaleString('en')} waiting`}${book.dropped > 0 && ' · the download has the earlier ones'}
    </p>
  `;
}

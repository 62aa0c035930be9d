import { kept, useEffect, useReducer, useState } from './view.js';

// The exchange of the token leaves the page's key in the fragment.
const givenKey = /^#key=(\w+)$/.exec(location.hash)?.[1];
if (givenKey) {
  kept.set('key', givenKey);
  history.replaceState(null, '', location.pathname + location.search);
}

class Problem extends Error {
  constructor({ status = 0, type = '', detail, errors }) {
    super(detail);
    Object.assign(this, { status, type, errors });
  }
}

export function url(path, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    for (const one of [value].flat()) if (one || one === 0) query.append(name, one);
  }
  return query.size ? `${path}?${query}` : path;
}

export const apiURL = (path, params) => url(`/api/v1${path}`, params);

/** Every request may be repeated, and is: Chromium drops connections whenever a container's network comes or goes. */
async function send(address, options, tries = 3) {
  let response;
  try {
    response = await fetch(address, { ...options, headers: { ...options.headers, Authorization: `Bearer ${kept.get('key') ?? givenKey ?? ''}` } });
  } catch (error) {
    if (error.name === 'TimeoutError') throw new Problem({ detail: 'No answer came in time. Look at the stack’s operations before you ask again.' });
    if (tries > 1 && !options.signal?.aborted) return send(address, options, tries - 1);
    throw new Problem({ detail: 'The daemon does not answer. `tutti ui` brings it back.' });
  }
  if (response.ok) return response;
  throw new Problem(await response.json().catch(() => ({ status: response.status, detail: response.statusText })));
}

export const get = async (path, params, signal) => (await send(apiURL(path, params), { signal })).json();

/** Saves an answer as a file. A link could not send the key. */
export async function download(path, params, name) {
  const href = URL.createObjectURL(await (await send(apiURL(path, params), {})).blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A change must not wait in the browser's queue, and then happen long after its click.
const TIMEOUT = 30000;

export async function post(path, body, params) {
  const headers = { 'Content-Type': 'application/json' };
  return (await send(apiURL(path, params), { method: 'POST', headers, body: JSON.stringify(body ?? {}), signal: AbortSignal.timeout(TIMEOUT) })).json();
}

/** Asks for an operation, under an id by which the daemon knows a repetition. */
export function begin(path, request) {
  const id = Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, '0')).join('');
  return post(path, { ...request, id });
}

// Two heartbeats may be missed.
const SILENCE = 12000;

/** Reads server-sent events. EventSource would hide why a stream was refused, and cannot see heartbeats. */
async function read(address, stopped, each) {
  const own = new AbortController();
  const signal = AbortSignal.any([stopped, own.signal]);
  let watchdog = setTimeout(() => own.abort(), SILENCE);
  try {
    const response = await send(address, { signal, headers: { Accept: 'text/event-stream' } });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ''; ; ) {
      const { value, done } = await reader.read();
      if (done) return false;
      clearTimeout(watchdog);
      watchdog = setTimeout(() => own.abort(), SILENCE);
      const frames = (rest + value).split('\n\n');
      rest = frames.pop();
      const events = frames.map(parseFrame).filter((event) => event.data !== undefined);
      const last = ['end', 'problem'].includes(events.at(-1)?.type) ? events.pop() : null;
      if (events.length) each(events);
      if (last?.type === 'problem') throw new Problem(last.data);
      if (last) return true;
    }
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}

function parseFrame(frame) {
  const event = {};
  for (const line of frame.split('\n')) {
    if (line.startsWith('data: ')) event.data = JSON.parse(line.slice(6));
    else if (line.startsWith('event: ')) event.type = line.slice(7);
    else if (line.startsWith('id: ')) event.id = line.slice(4);
  }
  return event;
}

/**
 * Follows a stream to its end, connecting again whenever it is lost. `address` is asked for each connection, so that
 * it can go on from where the last stopped. It returns a function that stops it.
 */
export function follow({ address, events, lost, ended }) {
  const stop = new AbortController();
  (async () => {
    for (let failures = 0; !stop.signal.aborted; failures++) {
      let refused = false;
      try {
        const began = (batch) => {
          failures = 0;
          events(batch);
        };
        if (await read(address(), stop.signal, began)) return ended?.();
        lost?.(null);
      } catch (error) {
        refused = error.status > 0;
        if (!stop.signal.aborted) lost?.(refused ? error : null);
      }
      await new Promise((resolve) => setTimeout(resolve, refused ? 3000 : Math.min(200 + 200 * failures, 1000)));
    }
  })();
  return () => stop.abort();
}

const HIDDEN_GRACE = 5000;

/** Runs `start` while the tab is in view, so that those in the background hold none of the few connections. */
export function whileVisible(start) {
  let stop = start();
  let timer;
  const changed = () => {
    clearTimeout(timer);
    if (!document.hidden) stop ??= start();
    else {
      timer = setTimeout(() => {
        stop?.();
        stop = null;
      }, HIDDEN_GRACE);
    }
  };
  document.addEventListener('visibilitychange', changed);
  changed();
  return () => {
    document.removeEventListener('visibilitychange', changed);
    clearTimeout(timer);
    stop?.();
  };
}

/** Asks for something, and again when `version` changes. The last answer stays until the next has come. */
export function useAnswer(path, params, version) {
  const address = path && url(path, params);
  const [state, setState] = useState({});
  const [attempt, retry] = useReducer((n) => n + 1, 0);
  useEffect(() => {
    if (!address) return undefined;
    const stop = new AbortController();
    let timer;
    get(address, {}, stop.signal).then(
      (data) => setState({ path, data }),
      (error) => {
        if (stop.signal.aborted) return;
        setState((before) => (error.status || before.path !== path || !before.data ? { path, error } : before));
        if (!error.status) timer = setTimeout(retry, 1000);
      },
    );
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [address, version, attempt]);
  return { ...(state.path === path ? state : {}), retry };
}

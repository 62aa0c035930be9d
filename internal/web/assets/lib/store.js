// What the event stream has said of every stack.
import { apiURL, follow, whileVisible } from './api.js';
import { signal, useLayoutEffect, useReducer } from './view.js';

export const store = {
  /** By id: {stack, services, why, operations}. An entry and its parts are replaced, never changed. */
  stacks: new Map(),
  projects: [],
  /** Set while the stream is lost: {since, problem}. */
  stale: null,
};

const changed = signal();
let after;

export function useStore() {
  const [, redraw] = useReducer((n) => n + 1, 0);
  useLayoutEffect(() => changed.on(redraw), []);
  return store;
}

function apply(events) {
  const touched = new Map();
  const entry = (id) => {
    if (!touched.has(id)) {
      const before = store.stacks.get(id) ?? { stack: { id, name: id }, operations: [] };
      touched.set(id, { ...before, services: new Map(before.services) });
    }
    return touched.get(id);
  };
  const without = (operations, id) => operations.filter((operation) => operation.id !== id);
  for (const { type, data } of events) {
    const kind = type === 'removed' ? data.type : type;
    const gone = type === 'removed';
    const of = () => entry(gone ? data.stack : data.stack_id);
    if (kind === 'reset') {
      touched.clear();
      store.stacks.clear();
      store.projects = [];
    } else if (kind === 'projects') store.projects = data.projects ?? [];
    else if (kind === 'stack') entry(data.id).stack = data;
    else if (kind === 'why') of().why = gone ? null : data;
    else if (kind === 'service' && gone) of().services.delete(data.name);
    else if (kind === 'service') of().services.set(data.name, data);
    else if (kind === 'operation' && gone) of().operations = without(of().operations, data.name);
    else if (kind === 'operation') of().operations = newestFirst([data, ...without(of().operations, data.id)]);
  }
  for (const [id, changedEntry] of touched) store.stacks.set(id, changedEntry);
}

const newestFirst = (operations) => operations.sort((a, b) => (b.outcome === 'running') - (a.outcome === 'running') || Date.parse(b.began) - Date.parse(a.began));

function listen() {
  // What comes before `synced` is applied in one piece, so that no half of a state is ever drawn.
  let pending;
  return follow({
    address() {
      pending = [];
      return apiURL('/events', { after, measure: true });
    },
    events(events) {
      if (pending) {
        pending = pending.concat(events);
        if (!events.some((event) => event.type === 'synced')) return;
        [events, pending, store.stale] = [pending, null, null];
      }
      apply(events);
      after = events.findLast((event) => event.id)?.id ?? after;
      changed.fire();
    },
    lost(problem) {
      store.stale = { since: store.stale?.since ?? Date.now(), problem };
      changed.fire();
    },
  });
}

/** One tab goes on listening in the background, so that its icon can show trouble. */
function listenInBackground() {
  const stop = new AbortController();
  const hold = () => new Promise((release) => stop.signal.addEventListener('abort', release)).finally(listen());
  navigator.locks?.request('events', { signal: stop.signal }, hold).catch(() => {});
  return () => stop.abort();
}

export function connect() {
  const snapshot = JSON.parse(document.getElementById('snapshot').textContent);
  apply(snapshot.events.map(([type, data]) => ({ type, data })));
  after = snapshot.after;
  let stopBackground;
  whileVisible(
    () => {
      stopBackground?.();
      return listen();
    },
    () => {
      stopBackground = listenInBackground();
    },
  );
}

/** Finds a stack as the API does: by its id, or else as the only one of that name that is up. */
export function findStack(nameOrID) {
  const named = namesakes(nameOrID);
  return store.stacks.get(nameOrID) ?? (named.length === 1 ? named[0] : undefined);
}

export const namesakes = (name) => [...store.stacks.values()].filter(({ stack }) => stack.name === name && !stack.down);

/** A stack's address has its name, unless that could mean another. */
export function pathOf(stack, ...rest) {
  const byName = findStack(stack.name)?.stack.id === stack.id || !stack.id;
  return ['/stacks', byName ? stack.name : stack.id, ...rest].join('/');
}

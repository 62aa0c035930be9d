// What the event stream has said of every stack.
import { subscribe } from './feed.js';
import { signal, useLayoutEffect, useReducer } from './view.js';

export const store = {
  /** By id: {stack, services, why, operations}. An entry and its parts are replaced, never changed. */
  stacks: new Map(),
  projects: [],
  /** Set once the whole state has come. */
  known: false,
  /** Set while the stream is lost: {since, status}. */
  stale: null,
};

const changed = signal();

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

export function connect() {
  subscribe(({ events, lost }) => {
    store.stale = lost ? { since: store.stale?.since ?? Date.now(), status: lost.status } : null;
    store.known ||= Boolean(events?.some((event) => event.type === 'synced'));
    if (events && store.known) apply(events);
    changed.fire();
  });
}

const named = (name) => [...store.stacks.values()].filter(({ stack }) => stack.name === name);

export const namesakes = (name) => named(name).filter(({ stack }) => !stack.down);

/** Finds a stack as the API does: by its id, or as the one of that name that is up, this machine's first. */
export function findStack(nameOrID) {
  if (nameOrID.includes('@')) return store.stacks.get(nameOrID.replace(/@local$/, ''));
  const [own, all, up] = [store.stacks.get(nameOrID), named(nameOrID), namesakes(nameOrID)];
  if (own && (!own.stack.down || !up.length)) return own;
  return up.length === 1 ? up[0] : all.length === 1 ? all[0] : undefined;
}

export const choicesFor = (name) => (namesakes(name).length ? namesakes(name) : named(name));

/** What means a stack and no namesake. */
const exact = (id) => (id.includes('@') ? id : `${id}@local`);

/** The start of the API's routes about a stack. */
export const routeOf = (id) => `/stacks/${exact(id)}`;

/** A stack's address has its name, unless that could mean another. */
export function pathOf(stack, ...rest) {
  return ['/stacks', named(stack.name).length > 1 ? exact(stack.id) : stack.name, ...rest].join('/');
}

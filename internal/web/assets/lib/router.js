import { url } from './api.js';
import { signal, useLayoutEffect, useReducer } from './view.js';

const moved = signal();

export function go(address, { replace = false } = {}) {
  const samePage = new URL(address, location.href).pathname === location.pathname;
  history[replace ? 'replaceState' : 'pushState'](null, '', address);
  moved.fire();
  if (!samePage) {
    scrollTo(0, 0);
    document.querySelector('main')?.focus({ preventScroll: true });
  }
}

export const param = (name) => new URLSearchParams(location.search).get(name) ?? '';

/** This page's address with some parameters changed. An empty one is left out. */
export const withParams = (changes) => url(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });

export const setParams = (changes) => go(withParams(changes), { replace: true });

export function usePath() {
  const [, redraw] = useReducer((n) => n + 1, 0);
  useLayoutEffect(() => moved.on(redraw), []);
  try {
    return location.pathname.split('/').filter(Boolean).map(decodeURIComponent);
  } catch {
    return [location.pathname];
  }
}

addEventListener('popstate', () => moved.fire());

addEventListener('click', (event) => {
  const link = event.target.closest?.('a[href]');
  const plain = !event.defaultPrevented && event.button === 0 && !event.metaKey && !event.ctrlKey && !event.shiftKey && !event.altKey;
  const href = link?.getAttribute('href');
  if (plain && href?.startsWith('/') && !href.startsWith('/api/') && !link.hasAttribute('target')) {
    event.preventDefault();
    go(href);
  }
});

// Everything is drawn through Preact, which sets text as text. The page's policy forbids setting markup at all.
import htm from '../vendor/htm.js';
import { Component, h } from '../vendor/preact.js';

export { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useReducer, useRef, useState } from '../vendor/hooks.js';
export { render } from '../vendor/preact.js';

export const html = htm.bind(h);

/** Draws a component again only when one of its properties is another. */
export function memo(draw) {
  return class extends Component {
    shouldComponentUpdate(next) {
      return Object.keys({ ...next, ...this.props }).some((key) => next[key] !== this.props[key]);
    }
    render(props) {
      return h(draw, props);
    }
  };
}

/** A set of listeners. */
export function signal() {
  const listeners = new Set();
  return {
    on(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    fire(value) {
      for (const listener of [...listeners]) listener(value);
    },
  };
}

/** The storage of this origin, which a browser may refuse. */
export const kept = {
  get(name) {
    try {
      return localStorage.getItem(name);
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      localStorage.setItem(name, value);
    } catch {
      // It then lasts as long as the page.
    }
  },
};

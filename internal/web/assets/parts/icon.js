import { look, stateOf } from '../lib/states.js';
import { html } from '../lib/view.js';

const DISC = 'M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1Z';
const RING = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Z';

// Each is drawn on a grid of 16: a solid part, and a line that is cut out of it or stands alone.
const SHAPES = {
  ticked: [DISC, 'm5 8.2 2 2 4-4.4'],
  dot: ['M8 3a5 5 0 1 0 0 10A5 5 0 0 0 8 3Z'],
  cross: ['M5 1h6l4 4v6l-4 4H5l-4-4V5Z', 'm5.6 5.6 4.8 4.8m0-4.8-4.8 4.8'],
  alert: ['M6.9 1.9a1.3 1.3 0 0 1 2.2 0l6.3 11a1.3 1.3 0 0 1-1.1 1.9H1.7a1.3 1.3 0 0 1-1.1-1.9Z', 'M8 5.8v3.4m0 2.7v.1'],
  question: [DISC, 'M6 6.2a2 2 0 1 1 2.9 1.8c-.6.3-.9.6-.9 1.2m0 2.4v.1'],
  square: ['M4 3h8a1 1 0 0 1 1 1v8a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1Z'],
  diamond: ['m8 1 7 7-7 7-7-7Z'],
  tick: [null, 'm3 8.5 3.3 3.3L13 4.5'],
  dashed: [null, RING],
  slashed: [null, `${RING}M4 12l8-8`],
  spinner: [null, 'M8 2a6 6 0 1 1-6 6'],
  again: [null, 'M13.3 9.5A5.5 5.5 0 1 1 12.3 4.5L13.5 6m0-3.5V6H10'],
  play: ['M4.5 2.8v10.4L13 8Z'],
  pause: ['M4 3h3v10H4Zm5 0h3v10H9Z'],
  scale: [null, 'm8 2 6 3-6 3-6-3Zm-6 6.2 6 3 6-3M2 11.2l6 3 6-3'],
  lines: [null, 'M2.5 4h11m-11 4h11m-11 4h7'],
  out: [null, 'M6.5 3.5h6v6m0-6-8 8'],
  right: [null, 'm6 3.5 4.5 4.5L6 12.5'],
  up: [null, 'm3.5 10 4.5-4.5 4.5 4.5'],
  down: [null, 'm3.5 6 4.5 4.5L12.5 6'],
  search: [null, 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9Zm3.4 7.9 3.1 3.1'],
  save: [null, 'M8 2v8m-3.5-3.5L8 10l3.5-3.5M2.5 13.5h11'],
  half: [null, `${RING}M8 2v12m0-9.5h3.5M8 7h5.5M8 9.5h5.5M8 12h4`],
  close: [null, 'm4 4 8 8m0-8-8 8'],
  grid: [null, 'M2.5 2.5h4.2v4.2H2.5Zm6.8 0h4.2v4.2H9.3ZM2.5 9.3h4.2v4.2H2.5Zm6.8 0h4.2v4.2H9.3Z'],
};

function strokes(name) {
  const [solid, line] = SHAPES[name];
  return [solid && html`<path class="solid" d=${solid} />`, line && html`<path class=${solid ? 'cut' : 'line'} d=${line} />`];
}

/** With x and y, it is a part of a larger drawing. */
export function icon(name, { tone = '', x, y } = {}) {
  const classes = `icon shape-${name} ${tone}`;
  if (x !== undefined) return html`<g class=${classes} transform="translate(${x} ${y})">${strokes(name)}</g>`;
  return html`<svg class=${classes} viewBox="0 0 16 16" aria-hidden="true">${strokes(name)}</svg>`;
}

export function stateIcon(state, at) {
  const { tone, shape } = look(state);
  return icon(shape, { tone, ...at });
}

/** A state as its shape and its word. */
export const stateLabel = (state, word = state) => html`<span class="state ${look(state).tone}" data-state=${word}>${stateIcon(state)}${word}</span>`;

export function stackLabel(entry) {
  const state = stateOf(entry);
  return stateLabel(state, entry.stack.unseen ? 'being asked' : state);
}

/** An operation that is `running` is still at work, where a service that is has arrived. */
export const asState = (outcome) => (outcome === 'running' ? 'changing' : outcome);

export const outcomeLabel = (outcome) => stateLabel(asState(outcome), outcome);

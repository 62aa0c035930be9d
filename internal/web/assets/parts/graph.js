import { url } from '../lib/api.js';
import { layOut, NODE } from '../lib/layout.js';
import { look, stateOf } from '../lib/states.js';
import { pathOf, store } from '../lib/store.js';
import { html, memo, useLayoutEffect, useMemo, useRef, useState } from '../lib/view.js';
import { stateIcon } from './icon.js';

/** The stack that another's link means: the one of that name in the same place. */
function linked(from, name) {
  const named = [...store.stacks.values()].filter(({ stack }) => stack.name === name && stack.cluster?.server === from.cluster?.server);
  return named.find(({ stack }) => !stack.down && stack.engine === from.engine) ?? named.find(({ stack }) => !stack.down);
}

/** A stack's services that have an edge, with those of other stacks that they use or are used by. */
export function graphOf(entry) {
  const [nodes, edges] = [new Map(), []];
  const node = (of, stackName, service) => {
    const id = `${of?.stack.id ?? stackName}/${service ?? ''}`;
    const state = service ? (of?.services.get(service)?.state ?? 'down') : of ? stateOf(of) : 'down';
    const href = of && url(pathOf(of.stack), { service });
    nodes.set(id, { id, state, href, foreign: of !== entry, label: service ?? stackName, caption: !service ? 'whole stack' : of !== entry && stackName });
    return id;
  };
  for (const from of store.stacks.values()) {
    const join = (service, link) => {
      const to = link.stack ? linked(from.stack, link.stack) : from;
      if (from !== entry && to !== entry) return;
      const edge = { from: node(from, from.stack.name, service), to: node(to, link.stack ?? from.stack.name, link.service), waits: link.waits };
      if (edge.from !== edge.to) edges.push(edge);
    };
    for (const name of [...from.services.keys()].sort()) for (const link of from.services.get(name).links ?? []) join(name, link);
    if (!from.stack.down) for (const required of from.stack.requires ?? []) join(undefined, { stack: required, waits: true });
  }
  const joined = new Set(edges.flatMap((edge) => [edge.from, edge.to]));
  return { nodes: [...nodes.values()].filter((one) => joined.has(one.id)), edges };
}

function reach(start, edges, near, far) {
  const [reached, next] = [new Set([start]), Map.groupBy(edges, (edge) => edge[near])];
  for (const id of reached) for (const edge of next.get(id) ?? []) reached.add(edge[far]);
  return reached;
}

// The end of a name is what tells it from its siblings.
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 7)}…${text.slice(-6)}` : text);

const TALLEST = 800;

const Node = memo(({ id, state, href, label, caption, foreign, x, y, needs, emphasis, filled }) => {
  return html`<a href=${href} class="node ${look(state).tone} ${foreign ? 'foreign' : ''} ${emphasis}" data-node=${id} data-state=${state} transform="translate(${x} ${y})">
    <title>${`${label}${caption ? ` (${caption})` : ''}: ${state}${needs}`}</title>
    <rect width=${NODE.width} height=${NODE.height} rx="8" />
    ${filled && [
      stateIcon(state, { x: 10, y: 8 }),
      html`<text x="33" y=${caption ? 14.5 : 20.5}>${shorten(label, 15)}</text>`,
      caption && html`<text class="caption" x="33" y="26.5">${shorten(caption, 19)}</text>`,
    ]}
  </a>`;
});

/** All edges of a kind are one path, since hundreds of elements are slow to draw. */
function drawEdges(paths, emphasis) {
  const kinds = Map.groupBy(paths, ({ edge }) => (edge.waits ? 'waits' : 'refers'));
  return html`<g class=${emphasis}>
    ${[...kinds].map(([kind, some]) => html`<path class="edge ${kind}" d=${some.map(({ line }) => line).join('')} />`)}
    <path class="heads" d=${[...new Set(paths.map(({ head }) => head))].join('')} />
  </g>`;
}

export function Graph({ graph: { nodes, edges } }) {
  const frame = useRef();
  const [room, setRoom] = useState(0);
  // Nodes beyond the frame get their words and shapes once it is scrolled.
  const [scrolled, scroll] = useState(false);
  const [chosen, choose] = useState(null);
  useLayoutEffect(() => {
    const measure = () => setRoom(Math.floor(frame.current.offsetWidth / 20) * 20 - 20);
    const observer = new ResizeObserver(() => frame.current && measure());
    observer.observe(frame.current);
    measure();
    return () => observer.disconnect();
  }, []);
  // A change of state moves nothing.
  const shape = edges.map((edge) => `${edge.from} ${edge.to} ${edge.waits}`).join('\n');
  const layout = useMemo(() => room > 0 && layOut(nodes.map((node) => node.id), edges, room), [shape, room]);

  const [needs, users] = chosen ? [reach(chosen, edges, 'from', 'to'), reach(chosen, edges, 'to', 'from')] : [];
  const emphasis = (...ids) => (!chosen ? '' : ids.every((id) => needs.has(id)) || ids.every((id) => users.has(id)) ? 'lit' : 'dim');
  const [labels, outgoing] = [new Map(nodes.map((node) => [node.id, node.label])), Map.groupBy(edges, (edge) => edge.from)];
  const needed = (id) => (outgoing.get(id) ?? []).map((edge) => `; ${edge.waits ? 'waits for' : 'refers to'} ${labels.get(edge.to)}`).join('');
  const [point, leave] = [({ target }) => choose(target.closest('[data-node]')?.dataset.node ?? null), () => choose(null)];
  const drawNode = (node) => {
    const { x, y } = layout.corners.get(node.id);
    return html`<${Node} key=${node.id} ...${node} x=${x} y=${y} needs=${needed(node.id)} emphasis=${emphasis(node.id)} filled=${scrolled || (x < room + NODE.width && y < TALLEST)} />`;
  };
  return html`<div class="graph ${edges.length > 40 ? 'dense' : ''}" ref=${frame} style=${{ maxHeight: `${TALLEST}px` }} onScroll=${() => scroll(true)}
    onPointerOver=${point} onPointerLeave=${leave} onfocusin=${point} onfocusout=${leave}>
    ${layout &&
    html`<svg width=${layout.width} height=${layout.height} role="group" aria-label="What needs what">
      ${drawEdges(layout.paths, chosen ? 'dim' : '')}
      ${chosen && drawEdges(layout.paths.filter(({ edge }) => emphasis(edge.from, edge.to) === 'lit'), 'lit')}
      ${nodes.map(drawNode)}
    </svg>`}
  </div>`;
}

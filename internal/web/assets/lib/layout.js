// Lays a directed graph out in columns, from what needs to what is needed. An edge that skips a column gets a lane
// through it, so that no edge passes behind a node, and edges to one node share their lanes.

export const NODE = { width: 148, height: 32 };
const [COLUMN_GAP, WIDEST_GAP] = [56, 150];
const ROW_GAP = 8;
const LANE = 7;
const MARGIN = 12;

/** Orders nodes with those first that nothing needs, and returns the edges that close no ring. */
function topological(ids, edges) {
  const out = Map.groupBy(edges, (edge) => edge.from);
  const [order, state, forward] = [[], new Map(), []];
  for (const root of ids) {
    if (state.has(root)) continue;
    state.set(root, 'open');
    for (const path = [[root, 0]]; path.length; ) {
      const top = path.at(-1);
      const edge = out.get(top[0])?.[top[1]++];
      if (!edge) {
        state.set(top[0], 'closed');
        order.push(path.pop()[0]);
        continue;
      }
      const closesRing = state.get(edge.to) === 'open';
      forward.push(closesRing ? { edge, from: edge.to, to: edge.from } : { edge, from: edge.from, to: edge.to });
      if (!state.has(edge.to)) {
        state.set(edge.to, 'open');
        path.push([edge.to, 0]);
      }
    }
  }
  return { order: order.reverse(), forward };
}

/** Puts each node as near as it can to the left of all that it needs, in columns of bounded height. */
function assignColumns(order, forward, mostRows) {
  const needs = Map.groupBy(forward, (edge) => edge.from);
  const [depth, filled] = [new Map(), []];
  for (const id of order.toReversed()) {
    let column = Math.max(0, ...(needs.get(id) ?? []).map((edge) => depth.get(edge.to) + 1));
    while (filled[column] >= mostRows) column++;
    filled[column] = (filled[column] ?? 0) + 1;
    depth.set(id, column);
  }
  // What needs nothing goes beside its nearest user, where there is room.
  const users = Map.groupBy(forward, (edge) => edge.to);
  for (const id of order.filter((one) => !needs.has(one))) {
    let column = Math.min(...users.get(id).map((edge) => depth.get(edge.from))) - 1;
    while (column > depth.get(id) && filled[column] >= mostRows) column--;
    filled[depth.get(id)]--;
    filled[column]++;
    depth.set(id, column);
  }
  return new Map([...depth].map(([id, column]) => [id, filled.length - 1 - column]));
}

const mean = (numbers) => numbers.reduce((sum, n) => sum + n, 0) / numbers.length;
const heightOf = (column) => column.reduce((sum, slot) => sum + slot.size, 0);

function stackUp(column, height) {
  let y = MARGIN + (height - heightOf(column)) / 2;
  for (const slot of column) {
    slot.y = y + slot.size / 2;
    y += slot.size;
  }
}

/** Sorts each column by where its neighbours are, back and forth, which undoes most crossings. */
function untangle(columns, height) {
  for (const column of columns) stackUp(column, height);
  for (let sweep = 0; sweep < 4; sweep++) {
    const side = sweep % 2 ? 'before' : 'after';
    for (const column of side === 'before' ? columns : columns.toReversed()) {
      for (const slot of column) slot.pull = slot[side].size ? mean([...slot[side]].map((other) => other.y)) : slot.y;
      column.sort((a, b) => a.pull - b.pull || a.y - b.y);
      stackUp(column, height);
    }
  }
}

function trace(slots) {
  let path = '';
  for (let i = 1; i < slots.length; i++) {
    const [from, to] = [slots[i - 1], slots[i]];
    const rightwards = to.x > from.x;
    const [x1, x2] = rightwards ? [from.x + NODE.width, to.x] : [from.x, to.x + NODE.width];
    const middle = (x1 + x2) / 2;
    path += `${i === 1 ? 'M' : 'L'}${x1} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${x2} ${to.y}`;
  }
  return path;
}

function arrowhead(slots) {
  const [from, to] = slots.slice(-2);
  return to.x > from.x ? `M${to.x} ${to.y}l-7 -3.5v7Z` : `M${to.x + NODE.width} ${to.y}l7 -3.5v7Z`;
}

/**
 * ids are nodes that have an edge, and edges are {from, to}. It returns the top left corner of each node, and a line
 * and a head for each edge. `room` is the width that the picture should keep within if its depth allows.
 */
export function layOut(ids, edges, room) {
  const fitting = Math.max(2, Math.floor((room - 2 * MARGIN + COLUMN_GAP) / (NODE.width + COLUMN_GAP)));
  const { order, forward } = topological(ids, edges);
  const widthOf = (placed) => Math.max(...placed.values()) + 1;
  const allowed = Math.max(fitting, widthOf(assignColumns(order, forward, Infinity)));
  let columnOf;
  for (let rows = Math.max(ids.length > 30 ? 18 : 8, Math.ceil(ids.length / allowed)); !columnOf || widthOf(columnOf) > allowed; rows = Math.ceil(rows * 1.2)) {
    columnOf = assignColumns(order, forward, rows);
  }

  const [columns, slots] = [Array.from({ length: widthOf(columnOf) }, () => []), new Map()];
  // The more edges there are, the more of the spare width goes to telling them apart.
  const spare = (room - 2 * MARGIN - columns.length * NODE.width) / (columns.length - 1);
  const gap = Math.floor(Math.max(COLUMN_GAP, Math.min(spare, WIDEST_GAP, COLUMN_GAP + 2 * edges.length)));
  const pitch = NODE.width + gap;
  const slot = (key, column, size) => {
    if (!slots.has(key)) {
      slots.set(key, { x: MARGIN + column * pitch, size, before: new Set(), after: new Set() });
      columns[column].push(slots.get(key));
    }
    return slots.get(key);
  };
  for (const id of ids) slot(id, columnOf.get(id), NODE.height + ROW_GAP);
  const routes = forward.map(({ edge, from, to }) => {
    const route = [slots.get(from)];
    for (let column = columnOf.get(from) + 1; column < columnOf.get(to); column++) route.push(slot(`${to}\n${column}`, column, LANE));
    route.push(slots.get(to));
    for (let i = 1; i < route.length; i++) {
      route[i - 1].after.add(route[i]);
      route[i].before.add(route[i - 1]);
    }
    return { edge, route: from === edge.from ? route : route.reverse() };
  });
  const height = Math.max(...columns.map(heightOf));
  untangle(columns, height);
  return {
    width: 2 * MARGIN + columns.length * pitch - gap,
    height: height + 2 * MARGIN,
    corners: new Map(ids.map((id) => [id, { x: slots.get(id).x, y: slots.get(id).y - NODE.height / 2 }])),
    paths: routes.map(({ edge, route }) => ({ edge, line: trace(route), head: arrowhead(route) })),
  };
}

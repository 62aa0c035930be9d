import { apiURL, follow, whileVisible } from '../lib/api.js';
import { bytes, duration } from '../lib/format.js';
import { routeOf } from '../lib/store.js';
import { html, useEffect, useState } from '../lib/view.js';

const WINDOW = 5 * 60 * 1000;
const SHORTEST_SPAN = 30 * 1000;

/** Returns {series, problem}. series holds a list of {at, cpu, memory} for `service NAME` and for `instance NAME`. */
export function useUsage(id) {
  const [usage, setUsage] = useState({ series: new Map() });
  useEffect(() => {
    let series;
    const address = () => {
      series = new Map();
      return apiURL(`${routeOf(id)}/usage`);
    };
    const events = (batch) => {
      series = extended(series, batch.flatMap(({ data }) => data.samples));
      setUsage({ series, problem: batch.at(-1).data.problem });
    };
    return whileVisible(() => follow({ address, events }));
  }, [id]);
  return usage;
}

function extended(series, samples) {
  if (!samples.length) return series;
  const added = new Map();
  for (const sample of samples) {
    const at = Date.parse(sample.at);
    for (const reading of sample.instances) {
      for (const key of [`service ${reading.service}`, `instance ${reading.name}`]) {
        if (!added.has(key)) added.set(key, []);
        const points = added.get(key);
        if (points.at(-1)?.at !== at) points.push({ at, cpu: 0, memory: 0 });
        points.at(-1).cpu += reading.cpu_percent;
        points.at(-1).memory += reading.memory_bytes;
      }
    }
  }
  const oldest = Date.parse(samples.at(-1).at) - WINDOW;
  const keys = new Set([...series.keys(), ...added.keys()]);
  const joined = [...keys].map((key) => [key, [...(series.get(key) ?? []), ...(added.get(key) ?? [])].filter((point) => point.at > oldest)]);
  return new Map(joined.filter(([, points]) => points.length));
}

// The floor keeps the noise of an idle service from looking like load.
const MEASURES = {
  cpu: { name: 'CPU', floor: 10, write: (percent) => `${percent.toFixed(percent < 10 ? 1 : 0)}%` },
  memory: { name: 'Memory', floor: 1, write: bytes },
};
const [WIDTH, HEIGHT] = [64, 20];

export function spark(points, measure, live) {
  if (!points || !live) return html`<span class="quiet none">–</span>`;
  const { name, floor, write } = MEASURES[measure];
  const [first, last] = [points[0], points.at(-1)];
  const span = Math.max(SHORTEST_SPAN, last.at - first.at);
  const peak = Math.max(...points.map((point) => point[measure]));
  const x = (point) => (WIDTH * (1 - (last.at - point.at) / span)).toFixed(1);
  const y = (point) => (HEIGHT - 1 - ((HEIGHT - 4) * point[measure]) / Math.max(peak, floor)).toFixed(1);
  const line = `M${points.map((point) => `${x(point)} ${y(point)}`).join('L')}`;
  return html`<span class="spark ${measure}" title="${name} peaked at ${write(peak)} in the last ${duration(last.at - first.at)}">
    <svg width=${WIDTH} height=${HEIGHT} aria-hidden="true"><path class="area" d="${line}V${HEIGHT}H${x(first)}Z" /><path class="curve" d=${line} /><circle cx=${WIDTH} cy=${y(last)} r="1.8" /></svg>
    <span>${write(last[measure])}</span>
  </span>`;
}

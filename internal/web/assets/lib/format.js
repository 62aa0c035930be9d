export const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const collator = new Intl.Collator('en', { numeric: true });

export const byName = (a, b) => collator.compare(a.name, b.name);

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

export function duration(ms) {
  const seconds = Math.max(ms, 0) / 1000;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

const pad = (n, width = 2) => String(n).padStart(width, '0');

export function clock(time) {
  const at = new Date(time);
  return `${pad(at.getHours())}:${pad(at.getMinutes())}:${pad(at.getSeconds())}.${pad(at.getMilliseconds(), 3)}`;
}

export const targetOf = (stack) => (stack.cluster ?? stack.triton ?? stack).target;

/** Where a stack runs, in a few words. */
export function place({ target, cluster, triton }) {
  if (cluster) return `${cluster.target} · ${cluster.context}/${cluster.namespace}`;
  return triton ? `${triton.target} · ${triton.account} at ${triton.url.replace(/^https:\/\//, '')}` : target;
}

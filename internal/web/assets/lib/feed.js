// The event stream. A browser gives all of the dashboard's tabs six connections between them, so one tab reads it and
// passes it on to the others.
import { apiURL, follow, whileVisible } from './api.js';

const NAME = 'events';

/** Calls `deliver` with {events} or, while the stream is lost, with {lost}. It returns a function that stops it. */
function read(deliver) {
  let after;
  // What comes before `synced` is delivered in one piece, so that no half of a state is ever drawn.
  let pending;
  return follow({
    address() {
      pending = [];
      return apiURL('/events', { after, measure: true });
    },
    events(batch) {
      const events = pending?.concat(batch) ?? batch;
      pending = pending && !batch.some((event) => event.type === 'synced') ? events : null;
      if (pending) return;
      after = events.findLast((event) => event.id)?.id ?? after;
      deliver({ events });
    },
    lost: (problem) => deliver({ lost: { status: problem?.status } }),
  });
}

/** Each tab that takes over the stream begins with the whole state, since the others may have missed anything. */
export function subscribe(deliver) {
  // Only a secure origin, as loopback is, has locks.
  if (!navigator.locks) return whileVisible(() => read(deliver));
  const channel = new BroadcastChannel(NAME);
  const share = (message) => {
    deliver(message);
    channel.postMessage(message);
  };
  let turn;
  const lead = async (steal) => {
    turn?.abort();
    const mine = new AbortController();
    turn = mine;
    const hold = () => new Promise((release) => {
      if (mine.signal.aborted) return release();
      const stop = read(share);
      mine.signal.addEventListener('abort', () => release(stop()));
    });
    // A tab whose lock is taken waits for the taker to close.
    await navigator.locks.request(NAME, steal ? { steal } : { signal: mine.signal }, hold).catch(() => turn === mine && lead(false));
  };
  let lost = false;
  channel.onmessage = ({ data }) => {
    // The timers of a tab in the background are slowed, so one in view does the reconnecting.
    if (data.lost && !lost && !document.hidden) lead(true);
    lost = Boolean(data.lost);
    deliver(data);
  };
  document.addEventListener('visibilitychange', () => !document.hidden && lead(true));
  return lead(true);
}

// What must happen before anything is painted, or has been loaded.
try {
  const chosen = localStorage.getItem('theme');
  if (chosen) document.documentElement.dataset.theme = chosen;
} catch {
  // With no storage, the system's theme applies.
}

// Chromium fails the requests that wait for a connection when a container's network comes or goes. The modules that
// have arrived stay in its cache, so each reload has fewer to fetch.
addEventListener('error', ({ target }) => target.matches?.('script, link[rel=stylesheet]') && setTimeout(() => location.reload(), 300), true);

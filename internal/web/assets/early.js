// What must happen before anything is painted, or has been loaded.
try {
  const chosen = localStorage.getItem('theme');
  if (chosen) document.documentElement.dataset.theme = chosen;
} catch {
  // With no storage, the system's theme applies.
}

// Chromium fails a request that is just connecting when a container's network comes or goes.
addEventListener('error', ({ target }) => target.matches?.('script, link[rel=stylesheet]') && setTimeout(() => location.reload(), 300), true);

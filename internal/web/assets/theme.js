// A plain script, so that a chosen theme is set before anything is painted.
try {
  const chosen = localStorage.getItem('theme');
  if (chosen) document.documentElement.dataset.theme = chosen;
} catch {
  // With no storage, the system's theme applies.
}

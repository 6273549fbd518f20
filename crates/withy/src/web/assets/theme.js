// Runs before the first paint. A cookie outlives the port, which storage does not.
document.documentElement.dataset.theme =
  document.cookie.match(/\bwithy-theme=(light|dark)/)?.[1] ?? "system";

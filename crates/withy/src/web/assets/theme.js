// Runs before the first paint. A cookie is shared across ports, unlike local storage.
document.documentElement.dataset.theme =
  document.cookie.match(/\bwithy-theme=(light|dark)/)?.[1] ?? "system";

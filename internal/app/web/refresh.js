// The controller renders the page. This only swaps a fresh one in.
"use strict";

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    // location.href may hold a password, which fetch refuses.
    const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(10000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    if (fresh && getSelection().isCollapsed) {
      document.querySelector("main").replaceWith(fresh);
    }
    stale.hidden = fresh !== null;
  } catch {
    stale.hidden = false;
  }
  setTimeout(refresh, 2000);
}

setTimeout(refresh, 2000);

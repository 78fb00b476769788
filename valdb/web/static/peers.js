// Loads the percentiles after the entry page, because they need a scan of the archive.
"use strict";

/** Fetch the page that `card` links to, and insert its rating, metrics and percentiles. */
async function fetchPeers(card) {
  card.ariaBusy = "true";
  try {
    const response = await fetch(card.querySelector("a").href);
    if (response.status !== 200) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    preserveScrollPosition(() => {
      for (const selector of ["#rating", "#summary .metrics", "#summary .download", "#percentiles"])
        document.querySelector(selector)?.replaceWith(page.querySelector(selector));
    });
  } catch (error) {
    card.append(
      createElement("p", { className: "note" }, `They could not be fetched: ${error.message}`),
    );
    card.ariaBusy = "false";
  }
}

/** Call `updatePage`, then scroll so that the visible card keeps its position on screen. */
function preserveScrollPosition(updatePage) {
  const isInViewport = (card) => {
    const { top, bottom } = card.getBoundingClientRect();
    return scrollY > 0 && bottom > 0 && top < innerHeight;
  };
  const selectors = [":target", "#findings, #percentiles ~ .card"];
  const anchor = selectors
    .flatMap((selector) => [...document.querySelectorAll(selector)])
    .find(isInViewport);
  const previousTop = anchor?.getBoundingClientRect().top;
  updatePage();
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - previousTop);
}

fetchPeers(document.getElementById("percentiles"));

// Resets forms on navigation, so that after Back they show the parameters of the current page.
"use strict";

addEventListener("pagehide", () => {
  for (const form of document.forms) form.reset();
});

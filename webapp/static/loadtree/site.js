// Behaviour that every page shares.

// A background request that was sent on to the sign-in page takes the whole window with it.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const signIn = document.body.dataset.signIn;
  if (new URL(detail.xhr.responseURL).pathname === signIn) {
    detail.shouldSwap = false;
    location.reload();
  }
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(target)) menu.open = false;
  }
});

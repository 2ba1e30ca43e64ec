// Follows our own links without loading the app again, which would be slow and would ask for the password.
if (!window.followsLinks) {
  window.followsLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".cw a[href]");
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    window.dispatchEvent(new PopStateEvent("popstate"));
    if (!link.closest(".stays")) document.querySelector('[data-testid="stMain"]').scrollTo(0, 0);
  });
}

// Follows our own links without loading the app again, which would be slow and would ask for the password.
// Streamlit then replaces the page's HTML, so this also keeps the keyboard's focus and scrolls to a linked row.
if (!window.followsLinks) {
  window.followsLinks = true;
  let focused = null; // the `data-focus` of the link that was followed
  let reached = null; // the `data-target` that was last scrolled to

  document.addEventListener("click", (event) => {
    const link = event.target.closest(".cw a[href]");
    focused = link?.dataset.focus;
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    window.dispatchEvent(new PopStateEvent("popstate"));
    reached = null;
    if (!link.closest(".stays")) document.querySelector('[data-testid="stMain"]').scrollTo(0, 0);
  }, true);

  const settle = () => {
    const wanted = document.querySelector(`.st-key-password input, .cw [data-focus="${focused}"]`);
    if (document.activeElement === document.body) wanted?.focus({ preventScroll: true });
    const target = document.querySelector('[data-stale="false"] .cw [data-target]');
    if (target && target.dataset.target !== reached) {
      reached = target.dataset.target;
      if (!focused) target.scrollIntoView({ block: "center" });
    }
  };
  new MutationObserver(settle).observe(document.body, { childList: true, subtree: true });
  settle();
}

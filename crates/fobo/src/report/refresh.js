// Reloads a watched page, since a file URL cannot be fetched. The view survives in `history.state`,
// which needs no permission for storage. The last version of the page restores it too.
const selectAll = (selector) => Array.from(document.querySelectorAll(selector));
const getKey = (element) => {
  const section = element.closest("section");
  return `${section.id} ${Array.from(section.querySelectorAll(".scroll, details")).indexOf(element)}`;
};

function saveView() {
  const sorted = headings.find((heading) => heading.ariaSort);
  const elements = selectAll(".scroll, details").map((element) => [
    getKey(element),
    { open: element.open, scrollLeft: element.scrollLeft, scrollTop: element.scrollTop },
  ]);
  const view = {
    scrollY,
    sort: sorted && [sorted.textContent, sorted.ariaSort],
    showsAllRows: document.querySelector("#all")?.checked,
    elements: Object.fromEntries(elements),
  };
  history.replaceState(view, "");
}

function restoreView(view) {
  const sorted = headings.find((heading) => heading.textContent === view.sort?.[0]);
  if (sorted) sortTable(sorted, view.sort[1]);
  for (const checkbox of selectAll("#all")) checkbox.checked = view.showsAllRows;
  for (const element of selectAll(".scroll, details")) Object.assign(element, view.elements[getKey(element)]);
  scrollTo(0, view.scrollY);
}

if (history.state?.elements) {
  restoreView(history.state);
  history.replaceState(null, "");
  history.scrollRestoration = "auto";
}

if (document.body.dataset.refreshMs) {
  // A large page spends at most a fifth of its time loading.
  const delayMs = Math.max(+document.body.dataset.refreshMs, 4 * performance.now());
  let timer;
  const scheduleReload = () => {
    clearTimeout(timer);
    timer = setTimeout(reload, delayMs);
  };
  const reload = () => {
    if (!getSelection().isCollapsed) return scheduleReload();
    saveView();
    history.scrollRestoration = "manual";
    location.reload();
  };
  // A reload would interrupt the reader's scrolling, clicking or selecting.
  for (const type of ["scroll", "pointerdown", "keydown"]) addEventListener(type, scheduleReload, true);
  scheduleReload();
}

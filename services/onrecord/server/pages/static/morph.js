// Makes one tree read as another. It keeps every node that it can, and with it what the reader opened, typed or selected.

// Only nodes of one kind stand in for each other, so a chosen option or radio button never comes to mean something else.
const kind = (node) => [node.nodeName, ...["id", "name", "value"].map((name) => node.getAttribute?.(name))].join("\n");
const wording = (node) => `${kind(node)}\n${node.textContent}`;
const opening = (node) => `${kind(node)}\n${node.firstElementChild?.textContent}`;

// For each fresh node, the old one that is most like it.
function counterparts(olds, freshes) {
  const found = new Map();
  const spare = new Set(olds);
  for (const likeness of [wording, opening, kind]) {
    const alike = Map.groupBy(spare, likeness);
    for (const fresh of freshes) {
      const old = !found.has(fresh) && alike.get(likeness(fresh))?.shift();
      if (!old) continue;
      found.set(fresh, old);
      spare.delete(old);
    }
  }
  return { found, spare };
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    // These two are the reader's: an open disclosure, and the size of a text area.
    if (name === "open" || name === "style") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
}

export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  copyAttributes(old, fresh);
  // Moving an element loses its focus and selection, so the text between elements makes way for them.
  const freshes = [...fresh.childNodes];
  const { found, spare } = counterparts(old.childNodes, freshes);
  spare.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const node of freshes) {
    const kept = found.get(node);
    while (kept?.nodeType === Node.ELEMENT_NODE && next.nodeType !== Node.ELEMENT_NODE) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
}

// Browsers do this themselves, but not for the rows of a table that can scroll sideways.
export function keepingPlace(area, change) {
  const top = (element) => element.getBoundingClientRect().top;
  const marks = scrollY ? [document.activeElement, ...area.querySelectorAll("h2, p, li, dt, tr, figure")] : [];
  const inView = marks.map((mark) => [mark, top(mark)]).filter(([, was]) => was >= 0 && was < innerHeight);
  change();
  const [mark, was] = inView.find(([mark]) => area.contains(mark)) ?? [];
  if (mark) scrollBy(0, top(mark) - was);
}

const data = JSON.parse(byId("slide-data").textContent);
const columns = data.columns.filter((column) => !column.factOnly);
const table = byId("slide-table");
const viewer = byId("viewer");
let opened = null;

function heading(column) {
  // A button would be left blank where a printed table repeats its headings.
  const cell = element("th", { className: isNumeric(column) ? "number" : "" }, element("span", { role: "button", tabIndex: 0 }, column.title));
  cell.onclick = () => slides.sortBy(column, slides.column === column ? -slides.sign : 1);
  cell.onkeydown = (event) => event.key === "Enter" && cell.click();
  return cell;
}

function tableRow(row) {
  const link = element("a", { href: address(row), title: row.slide_id }, row.slide_id);
  const cells = columns.map((column, index) =>
    element("td", { className: isNumeric(column) ? "number" : column.key }, index ? text(row, column) : link),
  );
  return element("tr", {}, ...cells);
}

function showPicture(figure, path) {
  const link = figure.querySelector("a");
  figure.hidden = !path;
  link.replaceChildren();
  if (!path) return;
  link.href = path;
  link.append(element("img", { src: path, alt: figure.dataset.title, onerror: () => (byId("lost-pictures").hidden = false) }));
}

function openFromAddress() {
  opened = slides.addressed();
  if (!opened) return viewer.close();
  byId("viewer-name").textContent = byId("viewer-name").title = opened.slide_id;
  slides.describe(opened);
  byId("no-pictures").hidden = Object.keys(opened.pictures).length > 0;
  byId("lost-pictures").hidden = true;
  for (const figure of viewer.querySelectorAll("figure")) showPicture(figure, opened.pictures[figure.dataset.picture]);
  byId("previous").disabled = !slides.neighbour(opened, -1);
  byId("next").disabled = !slides.neighbour(opened, 1);
  if (!viewer.open) viewer.showModal();
}

function turn(step) {
  const next = slides.neighbour(opened, step);
  if (next) location.replace(address(next));
}

// No element has this id, so the page stays where it is.
const leave = () => location.replace("#slide=");

const slides = new SlideList(data, table.tBodies[0], tableRow, 500);
table.tHead.rows[0].append(...columns.map(heading));
slides.onupdate = () =>
  columns.forEach((column, index) => {
    table.tHead.rows[0].cells[index].ariaSort = column !== slides.column ? null : slides.sign > 0 ? "ascending" : "descending";
  });
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
byId("close").onclick = leave;
viewer.oncancel = leave;
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (viewer.open && step && !event.altKey && !event.metaKey) turn(step);
});
addEventListener("beforeprint", () => viewer.open || slides.showMore(Infinity));
addEventListener("hashchange", openFromAddress);
openFromAddress();

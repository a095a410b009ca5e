// Users' text reaches the page only as text nodes, never as HTML.
const ROWS_AT_ONCE = 500;
const { columns, rows } = JSON.parse(document.getElementById("slide-data").textContent);
const byId = (id) => document.getElementById(id);
const table = byId("slide-table");
const viewer = byId("viewer");
const collator = new Intl.Collator("en", { numeric: true });
const address = (row) => `#slide=${encodeURIComponent(row.slide_id)}`;
const isNumeric = (column) => "digits" in column;

let order = { column: null, sign: 1 };
let listed = rows;
let opened = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function text(row, column) {
  const value = row[column.key];
  if (value === null) return "";
  return isNumeric(column) ? value.toFixed(column.digits) : value;
}

function compare(first, second) {
  const [a, b] = [first[order.column.key], second[order.column.key]];
  if (a === null || b === null) return (a === null) - (b === null); // blanks go last either way
  return order.sign * (isNumeric(order.column) ? a - b : collator.compare(a, b));
}

function heading(column) {
  const cell = element("th", { className: isNumeric(column) ? "number" : "" }, element("button", {}, column.title));
  cell.onclick = () => {
    order = { column, sign: order.column === column ? -order.sign : 1 };
    for (const other of cell.parentNode.cells) other.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    list();
  };
  return cell;
}

function tableRow(row) {
  const link = element("a", { href: address(row), title: row.slide_id }, row.slide_id);
  const cells = columns.map((column, index) =>
    element("td", { className: isNumeric(column) ? "number" : column.key }, index ? text(row, column) : link),
  );
  return element("tr", {}, ...cells);
}

function list() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  listed = rows.filter((row) => words.every((word) => row.words.includes(word)));
  if (order.column) listed.sort(compare);
  table.tBodies[0].replaceChildren();
  table.parentNode.scrollTop = 0;
  showMore();
}

function showMore() {
  const body = table.tBodies[0];
  body.append(...listed.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(tableRow));
  byId("more").hidden = body.rows.length === listed.length;
  const counts = [body.rows.length, rows.length].map((count) => count.toLocaleString("en"));
  byId("shown").textContent = `Showing ${counts.join(" of ")}`;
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
  const slideId = new URLSearchParams(location.hash.slice(1)).get("slide");
  opened = rows.find((row) => row.slide_id === slideId);
  if (!opened) return viewer.close();
  const facts = columns.slice(1).filter((column) => text(opened, column));
  byId("viewer-name").textContent = opened.slide_id;
  byId("facts").replaceChildren(
    ...facts.map((column) => element("div", {}, element("dt", {}, column.title), element("dd", {}, text(opened, column)))),
  );
  byId("reason").textContent = opened.reason;
  byId("no-pictures").hidden = Object.keys(opened.pictures).length > 0;
  byId("lost-pictures").hidden = true;
  for (const figure of viewer.querySelectorAll("figure")) showPicture(figure, opened.pictures[figure.dataset.picture]);
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  if (!viewer.open) viewer.showModal();
}

function neighbour(step) {
  return listed[listed.indexOf(opened) + step];
}

function turn(step) {
  if (neighbour(step)) location.replace(address(neighbour(step)));
}

// No element has this id, so the page stays where it is.
const leave = () => location.replace("#slide=");

for (const row of rows) row.words = columns.map((column) => text(row, column)).join(" ").toLowerCase();
table.tHead.rows[0].append(...columns.map(heading));
byId("filter").oninput = list;
byId("more").onclick = showMore;
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
byId("close").onclick = leave;
viewer.oncancel = leave;
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (viewer.open && step && !event.altKey && !event.metaKey) turn(step);
});
addEventListener("hashchange", openFromAddress);
list();
openFromAddress();

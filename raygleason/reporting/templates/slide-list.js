// What the report and the viewer share. Users' text reaches a page only as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const collator = new Intl.Collator("en", { numeric: true });
const isNumeric = (column) => "digits" in column;
const address = (row) => `#slide=${encodeURIComponent(row.slide_id)}`;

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

// The slides that the page's #which and #filter choose, in the order of one column.
class SlideList {
  static CHOICES = { all: () => true, wrong: (row) => row.wrong, unsure: (row) => row.sureness != null, flagged: (row) => row.flagged };

  constructor({ columns, classes, rows }, container, makeItem, atOnce) {
    Object.assign(this, { columns, classes, rows, container, makeItem, atOnce, column: null, sign: 1 });
    rows.forEach((row, number) => {
      row.number = number;
      row.words = columns.map((column) => text(row, column)).join(" ").toLowerCase();
    });
    for (const option of byId("which").options) {
      const count = rows.filter(SlideList.CHOICES[option.value]).length;
      if (option.value !== "unsure") option.append(` (${count.toLocaleString("en")})`);
      option.disabled = !count;
    }
    byId("filter").oninput = () => this.update();
    byId("which").onchange = () => this.sortBy(null);
    byId("more").onclick = () => this.showMore();
    // After Back, a browser would restore the controls only once this script has run, so the page does that itself.
    [byId("which").value, byId("filter").value] = history.state ?? ["all", ""];
    this.update();
  }

  sortBy(column, sign = 1) {
    Object.assign(this, { column, sign });
    this.update();
  }

  update() {
    const [which, words] = [byId("which").value, byId("filter").value.toLowerCase().split(/\s+/)];
    this.remember();
    this.listed = this.rows.filter((row) => SlideList.CHOICES[which](row) && words.every((word) => row.words.includes(word)));
    const column = this.column ?? (which === "unsure" && { key: "sureness", digits: 3 });
    if (column) this.listed.sort((a, b) => this.compare(a[column.key], b[column.key], isNumeric(column)));
    this.container.replaceChildren();
    this.container.closest(".scroller").scrollTop = 0;
    this.showMore();
    this.onupdate?.();
  }

  remember(url) {
    history.replaceState([byId("which").value, byId("filter").value], "", url);
  }

  compare(a, b, areNumbers) {
    if (a === null || b === null) return (a === null) - (b === null); // blanks go last either way
    return this.sign * (areNumbers ? a - b : collator.compare(a, b));
  }

  showMore(count = this.atOnce) {
    const shown = this.container.childElementCount;
    for (const row of this.listed.slice(shown, shown + count)) this.container.append(this.makeItem(row));
    byId("more").hidden = this.container.childElementCount === this.listed.length;
    const counts = [this.container.childElementCount, this.rows.length].map((each) => each.toLocaleString("en"));
    byId("shown").textContent = `Showing ${counts.join(" of ")}`;
  }

  addressed() {
    this.remember();
    const slideId = new URLSearchParams(location.hash.slice(1)).get("slide");
    return this.rows.find((row) => row.slide_id === slideId);
  }

  neighbour(row, step) {
    return this.listed[this.listed.indexOf(row) + step];
  }

  // Fills slide_facts of parts.html.
  describe(row) {
    const fact = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
    const known = this.columns.slice(1).filter((column) => !column.listOnly && text(row, column));
    byId("facts").replaceChildren(...known.map((column) => fact(column.title, text(row, column))));
    byId("reason").textContent = row.reason;
    byId("classes").hidden = !row.probabilities;
    byId("probabilities").replaceChildren(
      ...(row.probabilities ?? []).map((p, index) => {
        const cells = [this.classes[index], element("meter", { value: p }), p.toFixed(3)].map((each) => element("td", {}, each));
        return element("tr", { className: this.classes[index] === row.predicted ? "ours" : "" }, ...cells);
      }),
    );
  }
}

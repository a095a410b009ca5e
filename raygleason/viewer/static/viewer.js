// The page around the slide. Its address holds the slide and the view, so any view can be linked to.
const slideMap = new SlideMap();
const STOPPED = "The viewer has stopped. Start it again, and open the new address.";
let slides = null;
let opened = null;

async function fetched(path) {
  const response = await fetch(path).catch(() => Promise.reject(new Error(STOPPED)));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function listItem(row) {
  const said = row.predicted_gleason ?? row.predicted;
  const truth = row.gleason ?? row.label;
  const sureness = row.sureness == null ? "" : `sure ${row.sureness.toFixed(2)}`;
  const summary = [said, truth && `labelled ${truth}`, sureness].filter(Boolean).join(" · ");
  const link = element("a", { href: address(row), title: row.slide_id }, element("b", {}, row.slide_id), element("small", {}, summary));
  if (row.remarks) link.append(element("small", { className: "warning" }, row.remarks));
  return element("li", {}, (row.link = link));
}

function markOpened() {
  byId("items").querySelector("[aria-current]")?.removeAttribute("aria-current");
  opened?.link?.setAttribute("aria-current", "true");
  byId("previous").disabled = !slides.neighbour(opened, -1);
  byId("next").disabled = !slides.neighbour(opened, 1);
}

function complain(problem) {
  byId("problem").textContent = problem;
  byId("problem").hidden = !problem;
}

function addressedView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [x, y, z] = ["x", "y", "z"].map((name) => parseFloat(given.get(name)));
  return [x, y, z].every(Number.isFinite) ? { x, y, z } : null;
}

async function openFromAddress() {
  const row = (opened = slides.addressed() ?? slides.listed.find((each) => each.predicted) ?? slides.rows[0]);
  const isUnknown = /slide=./.test(location.hash) && !slides.addressed();
  const view = isUnknown ? null : addressedView();
  byId("name").textContent = byId("name").title = document.title = row.slide_id;
  byId("score").textContent = row.predicted_gleason && row.predicted_gleason !== "benign" ? `Gleason ${row.predicted_gleason}` : (row.predicted_gleason ?? row.predicted ?? "Not graded");
  Object.assign(byId("mask"), { hidden: !row.pictures.mask, href: `slides/${row.number}/mask.jpg` });
  byId("show-list").ariaExpanded = false;
  slides.describe(row);
  markOpened();
  row.link?.scrollIntoView({ block: "nearest" });
  // The last slide must not stay under this one's grade.
  delete document.body.dataset.shown;
  slideMap.show(row.number, { regions: [] });
  const slide = await fetched(`slides/${row.number}.json`).catch((error) => ({ regions: [], problem: error.message }));
  if (row !== opened) return;
  slideMap.show(row.number, slide, view);
  complain(isUnknown ? "This run has no slide of the id in the address. Another is shown." : slide.problem);
  byId("layers").hidden = !slide.patches;
  byId("region").textContent = slide.regions.length > 1 ? `${slide.regions.length} regions, worst first` : `${slide.regions.length ? "One" : "No"} region`;
  byId("next-region").disabled = byId("previous-region").disabled = !slide.regions.length;
  setLayers();
  document.body.dataset.shown = row.number;
}

function setLayers() {
  slideMap.hidden.clear();
  for (const box of document.querySelectorAll("[data-cluster]:not(:checked)")) slideMap.hidden.add(Number(box.dataset.cluster));
  slideMap.setLayers({ showMap: byId("show-map").checked, opacity: byId("opacity").valueAsNumber, showRegions: byId("show-regions").checked });
}

function stepRegion(by) {
  const region = slideMap.step(by);
  if (!region) return;
  const { mpp, patches, regions } = slideMap.slide;
  const size = mpp ? `${Number(((region.patches * (patches.size * mpp) ** 2) / 1e6).toPrecision(2))} mm²` : `${region.patches} patches`;
  const kind = region.pattern ? `pattern ${region.pattern}, ` : "";
  byId("region").textContent = `${slideMap.current + 1} of ${regions.length}: ${kind}${size}, p ${region.probability.toFixed(2)}`;
}

function turn(step) {
  const next = slides.neighbour(opened, step);
  if (next) location.hash = address(next);
}

function keepView() {
  if (!("shown" in document.body.dataset)) return;
  const { lat, lng } = slideMap.map.getCenter();
  slides.remember(`${address(opened)}&x=${Math.round(lng)}&y=${Math.round(lat)}&z=${Number(slideMap.map.getZoom().toFixed(2))}`);
}

const ACTIONS = {
  previous: ["k", () => turn(-1)],
  next: ["j", () => turn(1)],
  "previous-region": ["p", () => stepRegion(-1)],
  "next-region": ["n", () => stepRegion(1)],
  "full-power": ["f", () => slideMap.showFullPower()],
  whole: ["w", () => slideMap.showWhole()],
  "show-map": ["m"],
  "show-regions": ["o"],
  "show-list": [null, () => (byId("show-list").ariaExpanded = byId("show-list").ariaExpanded !== "true")],
};

fetched("slides.json").then((table) => {
  slides = new SlideList(table, byId("items"), listItem, 100);
  slides.onupdate = () => {
    byId("sort").value = slides.column?.key ?? "";
    markOpened();
  };
  byId("sort").append(...table.columns.map((column) => new Option(column.title, column.key)));
  byId("sort").onchange = () => slides.sortBy(table.columns.find((column) => column.key === byId("sort").value));
  byId("reverse").onclick = () => slides.sortBy(slides.column ?? (byId("which").value === "unsure" ? null : table.columns[0]), -slides.sign);
  for (const [id, [, action]] of Object.entries(ACTIONS)) if (action) byId(id).addEventListener("click", action);
  byId("layers").oninput = setLayers;
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("[type=search], select")) return;
    const id = Object.keys(ACTIONS).find((each) => ACTIONS[each][0] === event.key);
    if (id) byId(id).click();
  });
  addEventListener("hashchange", openFromAddress);
  matchMedia("print").onchange = () => slideMap.map.invalidateSize({ animate: false });
  slideMap.map.on("moveend", keepView);
  return openFromAddress();
}, (error) => complain(error.message));

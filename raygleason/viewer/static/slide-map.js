// One slide in Leaflet, under its map. A point is [y, x] in level-0 pixels, and zoom 0 shows those one to one.
const TILE = 512;
const PIXELS = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const MPP_AT_POWER_1 = 10;
const OPTIONS = { crs: PIXELS, attributionControl: false, minZoom: -14, maxZoom: 2, zoomSnap: 0, fadeAnimation: false };

const MapLayer = L.GridLayer.extend({
  createTile({ x, y, z }) {
    const canvas = element("canvas", { width: TILE, height: TILE });
    const context = canvas.getContext("2d");
    const { patches, hidden } = this.options;
    const across = (value) => Math.round(value * 2 ** z) - x * TILE;
    const down = (value) => Math.round(value * 2 ** z) - y * TILE;
    patches.x.forEach((left, index) => {
      const [x0, x1, y0, y1] = [across(left), across(left + patches.size), down(patches.y[index]), down(patches.y[index] + patches.size)];
      if (x1 < 0 || y1 < 0 || x0 > TILE || y0 > TILE || hidden.has(patches.cluster[index])) return;
      context.fillStyle = colourOf(patches, index);
      context.fillRect(x0, y0, Math.max(1, x1 - x0), Math.max(1, y1 - y0));
    });
    return canvas;
  },
});

const colourOf = (patches, index) => `#${patches.colour[index].toString(16).padStart(6, "0")}`;

class SlideMap {
  constructor() {
    this.map = L.map("map", { ...OPTIONS, wheelPxPerZoomLevel: 90 });
    const still = { zoomControl: false, dragging: false, scrollWheelZoom: false, doubleClickZoom: false, boxZoom: false, touchZoom: false, keyboard: false };
    this.navigator = L.map("navigator", { ...OPTIONS, ...still });
    this.hidden = new Set();
    this.layers = [];
    this.map.on("move zoom resize", () => this.follow());
    this.map.on("mousemove click", (event) => this.describePatch(event));
    this.map.on("mouseout movestart", () => (byId("patch").hidden = true));
    this.navigator.on("click", ({ latlng }) => this.map.panTo(latlng));
  }

  // `view` is a link's {x, y, z}, or null for all the tissue.
  show(number, slide, view) {
    for (const layer of this.layers.splice(0)) layer.remove();
    Object.assign(this, { slide, current: -1, overlay: null, outlines: null, frame: null });
    const { image, patches } = slide;
    const edge = (values, end) => values.reduce((a, b) => end(a, b));
    const whole = image && L.latLngBounds([0, 0], image.size.toReversed());
    this.tissue = !patches ? whole : L.latLngBounds([edge(patches.y, Math.min), edge(patches.x, Math.min)], [patches.y, patches.x].map((each) => edge(each, Math.max) + patches.size));
    byId("navigator").hidden = byId("scale").hidden = !this.tissue;
    if (!this.tissue) return;

    const add = (map, layer) => (this.layers.push(layer), layer.addTo(map));
    this.navigator.invalidateSize().fitBounds(this.tissue.pad(0.05), { animate: false });
    this.map.setMinZoom(-14);
    if (view) this.map.setView([view.y, view.x], view.z, { animate: false });
    else this.showWhole();
    this.map.options.minZoom = Math.min(this.map.getBoundsZoom(whole ?? this.tissue), this.map.getZoom()) - 1;
    for (const map of [this.map, this.navigator]) {
      const grid = { tileSize: TILE, minZoom: -14, maxZoom: 2, updateWhenZooming: false, noWrap: true };
      const depths = image && { bounds: whole, minNativeZoom: -image.top, maxNativeZoom: 0, depth: (tile) => -tile.z };
      if (image) add(map, L.tileLayer(`slides/${number}/{depth}/{x}/{y}.jpg`, { ...grid, ...depths }));
      const overlay = patches && add(map, new MapLayer({ ...grid, patches, hidden: this.hidden, opacity: 0.6, zIndex: 2, className: "overlay" }));
      if (map === this.map) this.overlay = overlay;
    }
    const outlined = slide.regions.map((region) => L.geoJSON(region.geometry, { interactive: false, fill: false, weight: 2, color: colourOf(patches, region.surest) }));
    this.outlines = add(this.map, L.featureGroup(outlined));
    this.frame = add(this.navigator, L.rectangle(this.map.getBounds(), { interactive: false, fill: false, weight: 2, color: "#1c232b" }));
    this.follow();
  }

  setLayers({ showMap, opacity, showRegions }) {
    this.overlay?.setOpacity(showMap ? opacity : 0).redraw();
    this.outlines?.setStyle({ opacity: showRegions ? 1 : 0 });
  }

  showWhole() {
    if (this.tissue) this.map.fitBounds(this.tissue.pad(0.03), { animate: false, maxZoom: 0 });
  }

  // Gives the region that it went to.
  step(by) {
    const { regions } = this.slide;
    if (!regions.length) return null;
    this.current = (Math.max(this.current, by > 0 ? -1 : 0) + by + regions.length) % regions.length;
    const outlines = this.outlines.getLayers();
    outlines.forEach((each, index) => each.setStyle({ weight: index === this.current ? 5 : 2 }));
    this.map.fitBounds(outlines[this.current].getBounds().pad(0.15), { animate: false, maxZoom: 0 });
    return regions[this.current];
  }

  // On the surest patch of the current region, unless the reader has moved away from it.
  showFullPower() {
    if (!this.tissue) return;
    const { patches, regions } = this.slide;
    const surest = regions[this.current]?.surest;
    const middle = surest !== undefined && [patches.y[surest] + patches.size / 2, patches.x[surest] + patches.size / 2];
    this.map.setView(middle && this.map.getBounds().contains(middle) ? middle : this.map.getCenter(), 0, { animate: false });
  }

  follow() {
    if (!this.frame) return;
    this.frame.setBounds(this.map.getBounds());
    const perPixel = (this.slide.mpp ?? 1) / 2 ** this.map.getZoom();
    const decade = 10 ** Math.floor(Math.log10(120 * perPixel));
    const length = [5, 2, 1].map((step) => step * decade).find((each) => each <= 120 * perPixel);
    const power = Number((MPP_AT_POWER_1 / perPixel).toPrecision(2));
    byId("scale-bar").style.width = `${length / perPixel}px`;
    byId("scale-text").textContent = !this.slide.mpp ? `${length} pixels` : `${length < 1000 ? `${length} µm` : `${length / 1000} mm`} · ${power}×`;
  }

  describePatch({ latlng: { lat: y, lng: x }, containerPoint }) {
    const patches = this.slide?.patches;
    const within = (corner, at) => corner <= at && at < corner + patches.size;
    const index = patches?.x.findIndex((left, each) => within(left, x) && within(patches.y[each], y)) ?? -1;
    const box = byId("patch");
    box.hidden = index < 0;
    if (box.hidden) return;
    const names = patches.p_pattern_3 ? { p_tumour: "Tumour", p_pattern_3: "If so, pattern 3", p_pattern_4: "If so, pattern 4", p_pattern_5: "If so, pattern 5" } : { evidence: "Log-odds" };
    const lines = Object.entries(names).filter(([key]) => patches[key]).map(([key, name]) => `${name}: ${patches[key][index].toFixed(2)}`);
    box.textContent = lines.join("\n");
    const room = this.map.getSize();
    box.style.left = `${Math.min(containerPoint.x + 14, room.x - box.offsetWidth)}px`;
    box.style.top = `${Math.min(containerPoint.y + 14, room.y - box.offsetHeight)}px`;
  }
}

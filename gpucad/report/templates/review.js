// Steps through a run's lesions and keeps a reader's marks. Users' text only ever becomes text
// nodes. A page on disk may not fetch, so the files beside it are scripts that call gpucadPart.
"use strict";

const PAGE = 48;
const VERDICTS = { right: "Right", "wrong-outline": "Wrong outline", "not-a-lesion": "Not a lesion" };
const EMPTY_VERDICTS = { "nothing-missed": "Right", "missed-lesion": "Missed a lesion" };
const KINDS = { "no-lesion": "no lesion found", dismissed: "marked as not a lesion", outlined: "" };

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const details = new Map(Object.entries(report.details).map(([rank, each]) => [+rank, each]));
const marks = new Map();
let lesions = report.lesions;
let listed = [];
let current = 0;
let shownPage = -1;

// The files beside the page

const parts = new Map();
const arrived = new Map();
window.gpucadPart = (name, value) => arrived.set(name, value);

function loadPart(name) {
  if (!parts.has(name)) {
    parts.set(name, new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = `${encodeURIComponent(report.folder)}/${report.token}-${name}.js`;
      script.onload = script.onerror = () => {
        script.remove();
        if (arrived.has(name)) resolve(arrived.get(name));
        else reject(new Error(`The folder ${report.folder} is not beside this page`));
        arrived.delete(name);
      };
      document.head.append(script);
    }));
  }
  return parts.get(name);
}

async function detailOf(lesion) {
  if (details.has(lesion.rank)) return details.get(lesion.rank);
  if (lesion.pack === undefined) return {};
  const name = `pictures-${lesion.pack}`;
  const pack = loadPart(name);
  // Forget the oldest packs, so that a long session does not fill the memory.
  const held = [...parts.keys()].filter((key) => key.startsWith("pictures-"));
  held.slice(0, -2 * PAGE).forEach((key) => parts.delete(key));
  return (await pack)[lesion.rank];
}

function warn(text) {
  byId("warning").textContent = text;
  byId("warning").hidden = false;
}

// Marks. Each has its own place in the browser's storage, so two tabs cannot undo each other.

const PREFIX = `gpucad ${report.identity} `;
const markOf = (lesion) => marks.get(lesion.key) ?? lesion.mark ?? "";
const verdictsOf = (lesion) => (lesion.outline ? VERDICTS : EMPTY_VERDICTS);

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    warn("This browser cannot keep marks over a reload, so save them before you leave.");
  }
}

function readMarks() {
  withStorage((storage) => {
    for (const key of Object.keys(storage)) {
      if (key.startsWith(PREFIX)) marks.set(key.slice(PREFIX.length), storage.getItem(key));
    }
  });
}

function setMark(lesion, verdict) {
  marks.set(lesion.key, verdict);
  withStorage((storage) => storage.setItem(PREFIX + lesion.key, verdict));
  showMarks();
}

function showMarks() {
  for (const card of document.querySelectorAll(".lesion")) {
    const mark = (card.dataset.mark = markOf(card.lesion));
    for (const button of card.querySelectorAll("button")) {
      button.setAttribute("aria-pressed", button.value === mark);
    }
  }
  const count = lesions.filter(markOf).length;
  byId("save").textContent = `Save ${count.toLocaleString("en")} mark${count === 1 ? "" : "s"}`;
}

async function saveMarks() {
  const [all, manifest] = await Promise.all([loadPart("lesions"), loadPart("manifest")]);
  const changed = new Map(all.filter((each) => marks.has(each.key)).map((each) => [each.row, []]));
  for (const lesion of all.filter(markOf)) {
    changed.get(lesion.row)?.push(`${markOf(lesion)} ${lesion.outline ?? ""}`.trim());
  }
  const quoted = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  // The first row holds the headings, and the last column the marks.
  const lines = manifest.map((row, at) => {
    const cell = changed.get(at - 1)?.join("; ") ?? row.at(-1);
    return `${[...row.slice(0, -1), cell].map(quoted).join(",")}\n`;
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = report.saveAs;
  link.click();
}

// Drawing

function make(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "image", "path", "text"].includes(tag);
  const node = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

const rounded = (value) => (+value.toPrecision(3)).toLocaleString("en");

function percent(probability) {
  if (probability < 0.005) return "<1%";
  return probability >= 0.995 ? ">99%" : `${Math.round(100 * probability)}%`;
}

function plane({ name, width, height, jpeg, outline, bar, barText }) {
  const href = `data:image/jpeg;base64,${jpeg}`;
  const picture = make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
    make("image", { href, width, height, preserveAspectRatio: "none" }),
    make("path", { class: "outline", d: outline }),
    make("path", { class: "bar", d: `M25 ${height - 25}h${bar}` }),
    make("text", { x: 25, y: height - 25, dy: "-0.45em" }, barText));
  return make("figure", {}, picture, make("figcaption", {}, name));
}

// The volume as a glass box, with the lesion's bounds inside it and their shadow on its floor.
function place({ box, shape, steps = [1, 1, 1] }) {
  const [x0, y0, x1, y1, z0, z1] = box;
  const [deep, high, wide] = shape.map((size, axis) => size * steps[axis]);
  const scale = 760 / Math.max(wide + 0.45 * deep, high + 0.35 * deep);
  const [left, top] = [wide + 0.45 * deep, high + 0.35 * deep].map((size) => 500 - (size * scale) / 2);
  const at = (x, y, z) => [
    left + scale * (x * steps[2] + 0.45 * z * steps[0]),
    top + scale * (y * steps[1] + 0.35 * (deep - z * steps[0])),
  ];
  const face = (...corners) => `M${corners.map((corner) => at(...corner)).join("L")}z`;
  const level = (y, xa, xb, za, zb) => face([xa, y, za], [xb, y, za], [xb, y, zb], [xa, y, zb]);
  const side = (x, ya, yb, za, zb) => face([x, ya, za], [x, yb, za], [x, yb, zb], [x, ya, zb]);
  const cuboid = (xa, ya, xb, yb, za, zb) =>
    level(ya, xa, xb, za, zb) + level(yb, xa, xb, za, zb) + side(xa, ya, yb, za, zb) + side(xb, ya, yb, za, zb);
  const [slices, rows, cols] = shape;
  const label = (text, corner, dx, dy) => {
    const [x, y] = at(...corner);
    return make("text", { x, y, dx, dy, "text-anchor": "middle" }, text);
  };
  const picture = make("svg", { viewBox: "0 0 1000 1000", role: "img", "aria-label": "place" },
    make("path", { class: "shadow", d: level(rows, x0, x1, z0, z1) }),
    make("path", { class: "volume", d: cuboid(0, 0, cols, rows, 0, slices) }),
    make("path", { class: "bounds", d: cuboid(...box) }),
    label("x", [cols / 2, rows, 0], 0, "0.9em"),
    label("y", [0, rows / 2, 0], "-0.5em", "0.3em"),
    label("z", [cols, rows, slices / 2], "0.6em", "0.7em"));
  return make("figure", {}, picture, make("figcaption", {}, "place in the stored volume"));
}

function profile({ first, last, bars, threshold }) {
  const level = 36 - 34 * threshold;
  const path = (isHigh) => bars
    .filter(([, , height]) => height >= threshold === isHigh)
    .map(([left, width, height]) => `M${220 * left} ${level}V${36 - 34 * height}h${200 * width}V${level}z`)
    .join("");
  return make("svg", { class: "profile", viewBox: "0 0 220 50", role: "img", "aria-label": "suspicion by slice" },
    make("path", { class: "benign", d: path(false) }),
    make("path", { class: "malignant", d: path(true) }),
    make("path", { class: "guide", d: `M0 ${level}h220` }),
    make("text", { y: 48 }, `${first}`),
    make("text", { x: 110, y: 48, "text-anchor": "middle" }, "suspicion by slice"),
    make("text", { x: 220, y: 48, "text-anchor": "end" }, `${last}`));
}

function facts(lesion) {
  const { kind, probability, sizes, depth, volume, confidence, dice, box, shape } = lesion;
  const line = (style, ...pieces) => {
    // A line of figures breaks only between them.
    const whole = (piece) => (style.includes("text") ? piece : piece.replaceAll(" ", "\u00a0"));
    const text = pieces.filter(Boolean).map(whole).join(", ");
    return text && make("p", { class: style }, text);
  };
  const call = KINDS[kind] ?? kind;
  const given = (value) => value !== undefined;
  return [
    make("p", { class: "text" }, make("b", {}, lesion.id),
      lesion.of > 1 && make("span", { class: "muted" }, ` lesion ${lesion.number} of ${lesion.of}`)),
    call && make("p", {}, make("b", { class: kind }, call),
      given(probability) && `, probability ${percent(probability)}`),
    line("", sizes && `${sizes.map(rounded).join(" × ")} mm`, given(depth) && `${rounded(depth)} mm deep`,
      given(volume) && `${rounded(volume / 1000)} mL`),
    line("text", lesion.findings),
    line("muted", box && shape?.[0] > 1 && `slices ${box[4]} to ${box[5] - 1} of ${shape[0]}`,
      given(confidence) && `confidence ${confidence.toFixed(2)}`, given(dice) && `Dice ${dice.toFixed(2)}`),
    line("muted text", lesion.label && `labelled ${lesion.label}`),
    line("muted text", lesion.message?.replace(`${call}: `, "")),
  ];
}

function card(lesion) {
  const pictures = report.hasPictures && make("div", { class: "planes" });
  const text = make("div", { class: "facts" }, ...facts(lesion));
  const buttons = Object.entries(verdictsOf(lesion)).map(([value, name], at) => {
    const button = make("button", { value, title: `Key ${at + 1}` }, name);
    button.onclick = () => setMark(lesion, markOf(lesion) === value ? "" : value);
    return button;
  });
  const node = make("article", { class: "card lesion" }, pictures, text,
    report.canMark && make("div", { class: "verdicts" }, ...buttons));
  node.lesion = lesion;
  const absent = (why) => pictures && pictures.append(make("p", {}, why));
  detailOf(lesion).then((detail) => {
    if (detail.profile) text.append(profile(detail.profile));
    if (!detail.views) return absent(report.isCapped ? "No picture: past --pictures" : "No picture");
    pictures.append(...detail.views.map(plane));
    if (detail.views.length > 1 && lesion.shape) pictures.append(place(lesion));
  }, (error) => absent(error.message));
  return node;
}

// Choosing, ordering and paging

const ascending = (value) => (a, b) => (value(a) ?? Infinity) - (value(b) ?? Infinity) || a.rank - b.rank;
const ORDERS = {
  rank: ascending((lesion) => lesion.rank),
  confidence: ascending((lesion) => lesion.confidence),
  threshold: ascending((lesion) => lesion.margin),
  dice: ascending((lesion) => lesion.dice),
  input: ascending((lesion) => lesion.row),
};
const FILTERS = { all: () => true, unmarked: (lesion) => !markOf(lesion), marked: markOf };

// A scan with no patient stands for one.
const patientOf = (lesion) => (lesion.patient ? `Patient ${lesion.patient}` : `Scan ${lesion.id}`);

function list(keep) {
  const shown = byId("show").value;
  const wanted = FILTERS[shown] ?? ((lesion) => lesion.kind === shown);
  const sought = byId("find").value.trim().toLowerCase();
  const matches = (lesion) => `${lesion.id}\n${lesion.patient ?? ""}`.toLowerCase().includes(sought);
  listed = lesions.filter((lesion) => wanted(lesion) && (!sought || matches(lesion)));
  listed.sort(ORDERS[byId("order").value]);
  if (byId("group").checked) listed = [...Map.groupBy(listed, patientOf).values()].flat();
  shownPage = -1;
  goTo(listed.findIndex((lesion) => lesion.rank === keep), false);
}

function goTo(position, scroll = true) {
  current = Math.max(0, Math.min(position, listed.length - 1));
  const page = Math.floor(current / PAGE);
  const pages = Math.max(1, Math.ceil(listed.length / PAGE));
  if (page !== shownPage) {
    shownPage = page;
    const nodes = listed.slice(page * PAGE, (page + 1) * PAGE).flatMap((lesion, at, all) => {
      const opens = byId("group").checked && (!at || patientOf(all[at - 1]) !== patientOf(lesion));
      return opens ? [make("h3", { class: "text" }, patientOf(lesion)), card(lesion)] : [card(lesion)];
    });
    byId("cards").replaceChildren(...(nodes.length ? nodes : ["Nothing to show."]));
    Object.assign(byId("page"), { value: page + 1, max: pages });
    byId("pages").textContent = pages.toLocaleString("en");
    byId("previous").disabled = page === 0;
    byId("next").disabled = page === pages - 1;
  }
  for (const node of byId("cards").querySelectorAll(".lesion")) {
    const isCurrent = node.lesion === listed[current];
    node.setAttribute("aria-current", isCurrent);
    if (isCurrent && scroll) node.scrollIntoView({ block: "nearest" });
  }
  if (byId("large").open && listed.length) {
    const count = `${(current + 1).toLocaleString("en")} of ${listed.length.toLocaleString("en")}`;
    byId("position").textContent = count;
    byId("enlarged").replaceChildren(card(listed[current]));
  }
  showMarks();
}

function enlarge() {
  if (byId("large").open) return byId("large").close();
  if (!listed.length) return;
  byId("large").showModal();
  byId("large").focus();
  goTo(current);
}

function turn(pages) {
  const position = (shownPage + pages) * PAGE;
  if (position >= 0 && position < listed.length) goTo(position);
}

function markCurrent(digit) {
  const lesion = listed[current];
  const verdict = lesion && report.canMark ? ["", ...Object.keys(verdictsOf(lesion))][digit] : undefined;
  if (verdict === undefined) return;
  setMark(lesion, verdict);
  if (verdict) goTo(current + 1);
}

const showOutlines = () => document.body.classList.toggle("plain", !byId("outlines").checked);
const save = () => report.canMark && saveMarks().catch((error) => warn(`${error.message}, so marks cannot be saved.`));
const KEYS = {
  arrowright: () => goTo(current + 1),
  arrowleft: () => goTo(current - 1),
  n: () => turn(1),
  p: () => turn(-1),
  enter: enlarge,
  o: () => showOutlines((byId("outlines").checked = !byId("outlines").checked)),
  s: save,
  ...Object.fromEntries([0, 1, 2, 3].map((digit) => [digit, () => markCurrent(digit)])),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const own = key === "enter" ? "input, select, button, a, summary" : "select, input:not([type=checkbox])";
  if (!Object.hasOwn(KEYS, key) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest(own)) return;
  event.preventDefault();
  KEYS[key]();
});
// A control that was used with the mouse gives the keys back.
document.addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());
byId("cards").onclick = (event) => {
  const node = event.target.closest(".lesion");
  if (!node) return;
  goTo(listed.indexOf(node.lesion), false);
  if (event.target.closest(".planes")) enlarge();
};
for (const id of ["show", "order", "group"]) {
  byId(id).onchange = (event) => {
    event.target.blur();
    list();
  };
}
for (const tile of document.querySelectorAll("[data-show]")) {
  tile.onclick = () => list(void (byId("show").value = tile.dataset.show));
}
byId("find").oninput = () => list();
byId("page").onchange = (event) => {
  const page = Math.floor(event.target.valueAsNumber) || 1;
  event.target.blur();
  shownPage = -1;
  goTo((page - 1) * PAGE);
};
byId("previous").onclick = KEYS.p;
byId("next").onclick = KEYS.n;
byId("outlines").onchange = showOutlines;
byId("save").onclick = save;
byId("large").onclick = (event) => event.target === byId("large") && byId("large").close();
byId("large").onclose = () => byId("enlarged").replaceChildren();
byId("close").onclick = enlarge;
window.addEventListener("storage", () => showMarks(readMarks()));

readMarks();
showOutlines();
list();
loadPart("lesions").then((all) => {
  lesions = all;
  list(listed[current]?.rank);
  document.body.dataset.loaded = "all";
}, (error) => {
  const held = `${lesions.length.toLocaleString("en")} of ${report.total.toLocaleString("en")}`;
  warn(`${error.message}, so this lists ${held} and cannot save marks or group by patient.`);
  document.body.dataset.loaded = "first";
});

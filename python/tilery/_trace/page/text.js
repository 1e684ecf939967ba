// Elements, and numbers as text. Nothing from a recording is ever parsed as HTML.

const byId = (id) => document.getElementById(id);

/** `make("td.code.poor", {title}, ...children)`. Children that are false or null are left out. */
function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { style, pressed, ...rest } = properties;
  const element = Object.assign(document.createElement(tag), rest);
  element.classList.add(...classes.filter(Boolean));
  Object.assign(element.style, style);
  if (pressed !== undefined) element.setAttribute("aria-pressed", pressed);
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(2)) if (child || child === 0) element.append(child);
  return element;
}

/** A row of buttons, one of them pressed. `choices` maps values to labels. */
function makeSwitch(choices, chosen, choose) {
  const button = ([value, label]) => make("button", { pressed: value === chosen, onclick: () => choose(value) }, label);
  return make("span.switch", {}, Object.entries(choices).map(button));
}

const hint = (...children) => make("p.hint", {}, children);

/** `describe` gives the text for a pointer event, or nothing. */
function attachTip(element, describe) {
  const tip = byId("tip");
  element.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event) ?? "";
    tip.hidden = !tip.textContent;
    const below = event.clientY + 16 + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4))}px`;
    tip.style.top = `${below ? event.clientY + 16 : event.clientY - 8 - tip.offsetHeight}px`;
  });
  element.addEventListener("pointerleave", () => (tip.hidden = true));
}

const range = (count, first = 0) => Array.from({ length: count }, (_, i) => first + i);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const sum = (values) => values.reduce((a, b) => a + b, 0);
const product = (values) => values.reduce((a, b) => a * b, 1);
const grouped = (count) => count.toLocaleString("en-US");
const counted = (count, noun, plural = `${noun}s`) => `${grouped(count)} ${count === 1 ? noun : plural}`;
const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const baseName = (path) => path.split("/").pop();

function scaled(value, base, units) {
  const power = clamp(Math.floor(Math.log2(value) / Math.log2(base) + 1e-9), 0, units.length - 1);
  const amount = value / base ** power;
  return `${amount >= 100 ? Math.round(amount) : rounded(amount)}${units[power]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);
const flopsText = (flops) => scaled(flops, 1000, ["", " k", " M", " G", " T", " P"]);

function nonFiniteText(value) {
  return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

/** A float in few enough characters for a cell. */
function briefFloat(value) {
  if (!Number.isFinite(value)) return nonFiniteText(value);
  const size = Math.abs(value);
  if (size === 0 || (Number.isInteger(value) && size < 1e6)) return String(value);
  if (size >= 1e5 || size < 1e-3) return value.toExponential(size < 1e-9 || size >= 1e10 ? 0 : 1).replace("e+", "e");
  return value.toFixed(clamp(2 - Math.floor(Math.log10(size)), size < 1e4 ? 1 : 0, 3));
}

/** The shortest text that names this f32 or f64. */
function exactFloat(value, isDouble) {
  if (!Number.isFinite(value)) return nonFiniteText(value);
  if (Object.is(value, -0)) return "-0";
  const digits = isDouble ? 0 : range(9, 1).find((n) => Math.fround(Number(value.toPrecision(n))) === value);
  return digits ? rounded(value, digits) : String(value);
}

/** The index on each axis of the element at a place in row-major order. The first may be out of range. */
function unravel(place, shape) {
  const indices = [];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    indices.unshift(axis ? place % shape[axis] : place);
    place = Math.floor(place / shape[axis]);
  }
  return indices;
}

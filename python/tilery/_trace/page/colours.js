// Colours, as [red, green, blue]. Blue and orange can be told apart with any common colour blindness.

const Colour = {
  read: [47, 111, 214],
  written: [232, 132, 44],
  updated: [139, 79, 196],
  masked: [176, 184, 194],
  stray: [214, 31, 38],
  untouched: [238, 241, 245],
  blank: [255, 255, 255],
  true: [94, 190, 148],
  nan: [214, 31, 160],
  infinite: [70, 78, 92],
};
const RISING = [
  [243, 249, 238],
  [178, 224, 190],
  [84, 182, 196],
  [37, 118, 182],
  [22, 52, 122],
];
const DIVERGING = [
  [33, 96, 172],
  [132, 184, 220],
  [247, 247, 245],
  [245, 174, 122],
  [186, 62, 32],
];

const css = (colour) => `rgb(${colour.map(Math.round).join(" ")})`;
const mix = (from, to, share) => from.map((part, i) => part + (to[i] - part) * share);
const inkOn = ([red, green, blue]) => (0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#1c2530" : "#fff");

function along(ramp, share) {
  const place = clamp(share, 0, 1) * (ramp.length - 1),
    below = Math.min(Math.floor(place), ramp.length - 2);
  return mix(ramp[below], ramp[below + 1], place - below);
}

/** For values of both signs, white is 0. `low` and `high` are the extremes of those that are finite. */
function scaleFor(values) {
  let low = Infinity,
    high = -Infinity;
  for (const value of values) {
    if (!Number.isFinite(Number(value))) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  const [from, to] = [Number(low), Number(high)],
    diverges = from < 0 && to > 0;
  const colour = (lane) => {
    const value = Number(lane);
    if (!Number.isFinite(value)) return Number.isNaN(value) ? Colour.nan : Colour.infinite;
    if (diverges) return along(DIVERGING, 0.5 + value / Math.max(to, -from) / 2);
    return along(RISING, to > from ? (value - from) / (to - from) : 0.15);
  };
  return { low, high, colour };
}

/** One of `count` hues around the wheel, lighter or darker by `shade`, from 0 to 1. */
function hue(number, count, shade = 0.3) {
  const angle = 215 + (360 * number) / count,
    lightness = 0.86 - 0.42 * shade;
  const channel = (offset) => {
    const turn = (offset + angle / 30) % 12;
    return 255 * (lightness - 0.62 * Math.min(lightness, 1 - lightness) * clamp(Math.min(turn - 3, 9 - turn), -1, 1));
  };
  return [channel(0), channel(8), channel(4)];
}

function markColour(marks) {
  if (marks & Mark.STRAY) return Colour.stray;
  if (marks & Mark.WRITTEN) return marks & Mark.READ ? Colour.updated : Colour.written;
  return marks & Mark.READ ? Colour.read : marks ? Colour.masked : Colour.untouched;
}

function markText(marks) {
  const words = { read: Mark.READ, written: Mark.WRITTEN, "masked off": Mark.MASKED, "out of bounds": Mark.STRAY };
  return (
    Object.keys(words)
      .filter((word) => marks & words[word])
      .join(", ") || "not touched"
  );
}

const LEAST_SIDE_WITH_GAPS = 5;

/** The side of a cell, in pixels, if `count` are to fit in `room`. */
function cellSide(room, count, largest) {
  const side = Math.min(room / count, largest);
  return side < LEAST_SIDE_WITH_GAPS ? side : Math.floor(side);
}

/** A canvas of cells, each `across` by `down` pixels. Cells that are large enough get a gap between them. */
function paintCells(columns, rows, across, down, colourAt) {
  const hasGaps = Math.min(across, down) >= LEAST_SIDE_WITH_GAPS,
    [wide, tall] = hasGaps ? [across, down].map(Math.floor) : [1, 1];
  const canvas = make("canvas", { width: columns * wide, height: rows * tall });
  Object.assign(canvas.style, {
    width: `${columns * (hasGaps ? wide : across)}px`,
    height: `${rows * (hasGaps ? tall : down)}px`,
    imageRendering: Math.min(across, down) < 1 ? "auto" : "",
  });
  const image = new ImageData(canvas.width, canvas.height),
    pixels = new DataView(image.data.buffer);
  for (let cell = 0; cell < columns * rows; cell++) {
    const [red, green, blue] = colourAt(cell),
      left = (cell % columns) * wide,
      top = Math.floor(cell / columns) * tall;
    const pixel = (red << 24) | (green << 16) | (blue << 8) | 255;
    for (let y = 0; y < tall - hasGaps; y++)
      for (let x = 0; x < wide - hasGaps; x++) pixels.setInt32(4 * ((top + y) * canvas.width + left + x), pixel);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** The [row, column] under a pointer. */
function cellUnder(event, canvas, columns, rows) {
  const box = canvas.getBoundingClientRect();
  const part = (offset, size, count) => clamp(Math.floor((offset / size) * count), 0, count - 1);
  return [part(event.clientY - box.top, box.height, rows), part(event.clientX - box.left, box.width, columns)];
}

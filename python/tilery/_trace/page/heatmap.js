// Draws a tile. A painter gives each recorded lane its `colour`, its `text` and a longer `describe`.
// A small tile is a table of its values. A large one is a picture, beside a table of the lanes under the pointer.

const CHARACTER_WIDTH = 6.4,
  CELL_PADDING = 7,
  LABEL_WIDTH = 40;
const MOST_TABLE_ROWS = 16,
  LENS_ROWS = 8,
  OVERVIEW_HEIGHT = 176,
  THUMBNAIL_SIDE = 34;

/** Where each site's lens was left, so that it stays there from step to step. */
const lensCorners = new WeakMap();

const floorPowerOfTwo = (value) => 2 ** Math.floor(Math.log2(Math.max(value, 1)));
const squarish = (count, aspect) => floorPowerOfTwo(Math.sqrt(count * aspect));

function lensTable(lattice, painter, [top, left], [rows, columns], cellWidth) {
  const cell = (place) => {
    const colour = painter.colour(place);
    const style = { backgroundColor: css(colour), color: inkOn(colour), minWidth: `${cellWidth - 1}px` };
    return make(`td.${painter.isMasked?.(place) ? "masked" : ""}`, { style, place }, painter.text(place));
  };
  const row = (number) =>
    make(
      "tr",
      {},
      lattice.rows > 1 && make("th", {}, lattice.rowLabel(number)),
      range(columns, number * lattice.columns + left).map(cell),
    );
  const labels = range(columns, left).map((column) => make("th", {}, lattice.columnLabel(column)));
  const table = make(
    "table.lens",
    {},
    lattice.columns > 1 && make("tr", {}, lattice.rows > 1 && make("th"), labels),
    range(rows, top).map(row),
  );
  attachTip(table, ({ target }) =>
    target.place === undefined ? null : `${lattice.indexText(target.place)} ${painter.describe(target.place)}`,
  );
  return table;
}

function overviewWithLens(site, lattice, painter, width, cellWidth) {
  const { rows, columns } = lattice;
  const fit = (room, count) => cellSide(room, count, 20);
  const side = Math.min(fit(width * 0.45, columns), fit(OVERVIEW_HEIGHT, rows));
  const across = Math.max(side, fit(32, columns)),
    down = Math.max(side, fit(16, rows));
  const canvas = paintCells(columns, rows, across, down, painter.colour);
  const room = width - columns * across - LABEL_WIDTH - 12;
  const size = [Math.min(rows, LENS_ROWS), clamp(Math.floor(room / cellWidth), 1, Math.min(columns, 16))];
  const frame = make("div.window"),
    lens = make("div");
  const look = (row, column) => {
    const corner = [clamp(row, 0, rows - size[0]), clamp(column, 0, columns - size[1])];
    lensCorners.set(site, corner);
    const [top, left, height, wide] = [corner[0] / rows, corner[1] / columns, size[0] / rows, size[1] / columns].map(
      (x) => `${100 * x}%`,
    );
    Object.assign(frame.style, { top, left, height, width: wide });
    fill(lens, lensTable(lattice, painter, corner, size, cellWidth));
  };
  attachTip(canvas, (event) => {
    const [row, column] = cellUnder(event, canvas, columns, rows),
      place = row * columns + column;
    look(row - (size[0] >> 1), column - (size[1] >> 1));
    return `${lattice.indexText(place)} ${painter.describe(place)}`;
  });
  const notable = Math.max(
    lattice.lanes.findIndex((_, place) => painter.isNotable?.(place)),
    0,
  );
  look(
    ...(lensCorners.get(site) && !notable
      ? lensCorners.get(site)
      : [Math.floor(notable / columns) - 2, (notable % columns) - 2]),
  );
  return [make("div.overview", {}, canvas, frame), lens];
}

function heatmap(site, painter, width) {
  const count = keptLanes(site).length;
  const cellWidth =
    Math.ceil(Math.max(2, ...range(count).map((place) => painter.text(place).length)) * CHARACTER_WIDTH) + CELL_PADDING;
  const fitting = floorPowerOfTwo((width - LABEL_WIDTH) / cellWidth),
    wrap = Math.min(fitting, 16);
  const lattice = new Lattice(site, count <= wrap * LENS_ROWS ? wrap : Math.max(squarish(count, 4), 16));
  const isSmall = lattice.columns <= fitting && lattice.rows <= MOST_TABLE_ROWS;
  return make(
    "div.heatmap",
    {},
    isSmall
      ? lensTable(lattice, painter, [0, 0], [lattice.rows, lattice.columns], cellWidth)
      : overviewWithLens(site, lattice, painter, width, cellWidth),
  );
}

function thumbnailPicture(site, painter) {
  // A column or a row of a matrix keeps its direction.
  const count = keptLanes(site).length,
    isWrapped = site.shape.length < 2;
  const lattice = new Lattice(site, isWrapped ? squarish(count, 2) : site.shape.at(-1));
  const side = THUMBNAIL_SIDE / Math.max(lattice.rows, lattice.columns);
  const [across, down] = [lattice.columns, lattice.rows].map((count) => Math.max(side, 8 / count));
  return paintCells(lattice.columns, lattice.rows, across, down, painter.colour);
}

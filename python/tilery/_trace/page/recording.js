// Reads a recording. The records and their constants are those of interp/trace/trace.h.

const FORMAT_VERSION = 1;
const Kind = { STEP: 0, VALUE: 1, OFFSETS: 2, LANES: 3, COUNTS: 4, CELLS: 5 };
const Mark = { READ: 1, WRITTEN: 2, MASKED: 4, STRAY: 8 };
const NO_SITE = 0xffffffff;

/** Every narrower float is stored as an f32. */
const LANE_ARRAYS = {
  i1: Uint8Array,
  u1: Uint8Array,
  i8: Int8Array,
  u8: Uint8Array,
  i16: Int16Array,
  u16: Uint16Array,
  i32: Int32Array,
  u32: Uint32Array,
  i64: BigInt64Array,
  u64: BigUint64Array,
  ptr: BigInt64Array,
  f64: Float64Array,
};
const WORD_ARRAYS = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array, 8: BigUint64Array };

class Recording {
  static async open(base64) {
    const binary = atob(base64),
      packed = new Uint8Array(binary.length);
    for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Recording(await new Response(stream).arrayBuffer());
  }

  constructor(buffer) {
    const length = new DataView(buffer).getUint32(0, true);
    Object.assign(this, JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length))));
    this.heap = buffer.slice(8 + length);
    this.programCount = product(this.grid);
  }

  piece(offset, Type) {
    const size = offset ? new DataView(this.heap).getUint32(offset - 8, true) : 0;
    return new Type(this.heap, offset, size / Type.BYTES_PER_ELEMENT);
  }

  /** A piece with too few lanes has the first, and then what each bit of a lane's index adds to it. */
  lanes(offset, element, count) {
    const Type = LANE_ARRAYS[element] ?? Float32Array,
      Words = WORD_ARRAYS[Type.BYTES_PER_ELEMENT];
    const stored = this.piece(offset, Words);
    if (stored.length === count) return this.piece(offset, Type);
    const words = new Words(count);
    words[0] = stored[0];
    for (let i = 1; i < count; i++) words[i] = words[i & (i - 1)] + stored[32 - Math.clz32(i & -i)];
    return new Type(words.buffer);
  }

  /** Adds the marks of some runs to those of an array's cells. */
  addRuns(marks, offset) {
    const runs = this.piece(offset, Uint16Array);
    for (let at = 0; at < runs.length; at += 3)
      for (let cell = runs[at]; cell < runs[at] + runs[at + 1]; cell++) marks[cell] |= runs[at + 2];
    return marks;
  }

  idText(id) {
    return this.rank === 1 ? String(id[0]) : `(${id.slice(0, this.rank).join(", ")})`;
  }

  idAt(index) {
    return unravel(index, [...this.grid].reverse()).reverse();
  }

  programNumber(id) {
    return this.programs.findIndex((program) => String(program.id) === String(id));
  }

  /** By account; of a program, or else an estimate for the grid. */
  talliesOf(program) {
    const figures = this.piece(program ? program.tallies : this.tallies, Float64Array);
    const scale = program || this.fault ? 1 : this.programCount / this.covered;
    return this.accounts.map((_, account) => {
      const [read, written, flops] = [...figures.subarray(3 * account, 3 * account + 3)].map((x) => x * scale);
      return { read, written, flops };
    });
  }

  /** Each step has its account, and its sights: what was seen of a site each time that it ran. */
  stepsOf(program) {
    if (program.steps) return program.steps;
    const events = this.piece(program.events, Int32Array),
      steps = (program.steps = []);
    let sight = null;
    for (let at = 0; at < events.length; at += 4) {
      const [kind, number, piece, array] = [events[at], events[at + 1] >>> 0, events[at + 2] >>> 0, events[at + 3]];
      if (kind === Kind.STEP) {
        if (number === NO_SITE) program.leftOutAtEnd = piece;
        else steps.push({ account: this.accountOf[number], leftOut: piece, sights: [] });
        continue;
      }
      const site = this.sites[number];
      if (kind === Kind.COUNTS || !site.marks || sight?.number !== number)
        steps.at(-1)?.sights.push((sight = { number, site, cells: [] }));
      if (kind === Kind.COUNTS) Object.assign(sight, { live: piece, strays: array });
      if (kind === Kind.VALUE) sight.value = { piece, array };
      if (kind === Kind.OFFSETS) sight.offsets = { piece, array };
      if (kind === Kind.LANES) sight.marks = piece;
      if (kind === Kind.CELLS) sight.cells.push({ piece, array });
    }
    return steps;
  }

  /** The latest sight of each variable of the call that a step is in. */
  variablesAt(steps, last) {
    const call = this.accounts[steps[last].account].call,
      variables = new Map();
    steps.slice(0, last + 1).forEach((step, number) => {
      if (this.accounts[step.account].call !== call) return;
      for (const sight of step.sights) if (sight.site.isVariable) variables.set(sight.site.label, { sight, number });
    });
    return [...variables.values()];
  }
}

const lanesByMask = new Map();

/** The row-major index of each lane of a site's tile that is recorded. */
function keptLanes({ kept }) {
  if (!lanesByMask.has(kept)) {
    const lanes = [0];
    for (let lane = 0; (lane = (lane - kept) & kept); ) lanes.push(lane);
    lanesByMask.set(kept, lanes);
  }
  return lanesByMask.get(kept);
}

/** The recorded lanes of a site's tile, as rows and columns. A vector is wrapped, `wrap` lanes to a row. */
class Lattice {
  constructor(site, wrap) {
    this.shape = site.shape;
    this.lanes = keptLanes(site);
    const long = site.shape.filter((extent) => extent > 1),
      last = site.shape.at(-1) ?? 1;
    this.isVector = long.length < 2;
    this.isColumn = this.isVector && last === 1 && this.lanes.length > 1 && this.lanes.length <= 8;
    const inRow = (extent) => this.lanes.filter((lane) => lane < extent).length;
    this.columns = this.isColumn ? 1 : this.isVector ? Math.min(this.lanes.length, wrap) : inRow(long.at(-1));
    this.rows = this.lanes.length / this.columns;
  }

  indexText(place) {
    return `[${unravel(this.lanes[place], this.shape).join(", ")}]`;
  }

  rowLabel(row) {
    const long = this.shape.filter((extent) => extent > 1),
      lane = this.lanes[row * this.columns];
    return this.isVector ? String(lane) : unravel(lane, long).slice(0, -1).join(",");
  }

  columnLabel(column) {
    return `${this.isVector && this.rows > 1 ? "+" : ""}${this.lanes[column]}`;
  }
}

// Where a GPU keeps each lane of a tile. A layout is linear in the bits of a lane's row-major index.

const BANKS = 32,
  BANK_BYTES = 4,
  SECTOR_BYTES = 32;
const POOR_COALESCING = 0.5;

/** Gathers some bits of a lane's index, the first lowest. */
const gathered = (lane, bits) => bits.reduce((value, bit, place) => (lane & bit ? value | (1 << place) : value), 0);

/** `threads` has the bit of the lane's index that each bit of a thread's gives; 0 where threads hold copies. */
function registerPainter(gpu, layout, lanes, laneCount) {
  const warps = 2 ** layout.threads.length / gpu.warpSize,
    copies = 2 ** layout.threads.filter((bit) => !bit).length;
  const laneBits = range(Math.log2(laneCount)).map((place) => 1 << place);
  const registerBits = laneBits.filter((bit) => !layout.threads.includes(bit));
  const threadOf = (place) => gathered(lanes[place], layout.threads);
  const warpOf = (place) => Math.floor(threadOf(place) / gpu.warpSize);
  const laneOf = (place) => threadOf(place) % gpu.warpSize;
  const each = 2 ** registerBits.length;
  return {
    text: (place) => `t${threadOf(place)}`,
    colour: (place) => hue(warpOf(place), warps, (0.8 * laneOf(place)) / gpu.warpSize + 0.2 * (laneOf(place) % 2)),
    describe: (place) =>
      `thread ${threadOf(place)} (warp ${warpOf(place)}, lane ${laneOf(place)}), register ${gathered(lanes[place], registerBits)}`,
    caption:
      `In registers: each thread holds ${counted(each, "element")}. A colour is a warp, and a shade is a thread.` +
      (copies > 1 ? ` ${copies} threads hold copies of each element; the first is shown.` : ""),
  };
}

/** `bytes` has what each bit of the lane's index flips in its offset. */
function sharedPainter(layout, lanes) {
  const offsetOf = (place) =>
    layout.shared + layout.bytes.reduce((at, flip, bit) => ((lanes[place] >> bit) & 1 ? at ^ flip : at), 0);
  const bankOf = (place) => Math.floor(offsetOf(place) / BANK_BYTES) % BANKS;
  return {
    text: (place) => `b${bankOf(place)}`,
    colour: (place) => hue(bankOf(place), BANKS),
    describe: (place) => `shared memory, byte ${offsetOf(place)}, bank ${bankOf(place)}`,
    caption: `In shared memory, so no thread holds it. A colour is one of the ${BANKS} banks.`,
  };
}

function layoutPainter(gpu, layout, site) {
  const lanes = keptLanes(site);
  return layout.threads ? registerPainter(gpu, layout, lanes, product(site.shape)) : sharedPainter(layout, lanes);
}

/** Adds up rows of the simulator's counts. `coalescing` is the share of the fetched bytes that were asked for. */
function trafficOf(rows) {
  const [requests, sectors, bytes, sharedRequests, conflicts] = range(5).map((field) =>
    sum(rows.map((row) => row[field])),
  );
  return { requests, sectors, bytes, sharedRequests, conflicts, coalescing: bytes / (sectors * SECTOR_BYTES) };
}

function trafficAt({ gpu, accountOf }, accounts) {
  gpu.countsByAccount ??= Map.groupBy(Object.keys(gpu.counts), (site) => accountOf[site]);
  return trafficOf(
    accounts.flatMap((account) => gpu.countsByAccount.get(account) ?? []).map((site) => gpu.counts[site]),
  );
}

const percent = (share) => `${rounded(100 * share, share < 0.995 ? 2 : 3)}%`;

function coalescingFacts(gpu, number) {
  if (gpu.copied.includes(number))
    return make("p.facts", {}, "The copy engine (TMA) moves this block whole, so warps make no requests for it.");
  const traffic = trafficOf(gpu.counts[number] ? [gpu.counts[number]] : []);
  if (!traffic.requests) return null;
  const quality = traffic.coalescing < POOR_COALESCING ? "poor" : "";
  return make(
    "p.facts",
    {},
    make(`span.meter.${quality}`, {}, make("span", { style: { width: percent(traffic.coalescing) } })),
    make(`b.${quality}`, {}, `${percent(traffic.coalescing)} coalesced`),
    `: a warp's request moves ${rounded(traffic.sectors / traffic.requests)} sectors of ${SECTOR_BYTES} bytes`,
    traffic.coalescing < 1 ? `, for the sake of ${rounded(traffic.bytes / traffic.requests)} bytes.` : ".",
  );
}

function bankFacts(traffic) {
  if (!traffic.sharedRequests) return null;
  const passes = rounded(1 + traffic.conflicts / traffic.sharedRequests);
  const verdict = traffic.conflicts
    ? [
        make("b.poor", {}, counted(traffic.conflicts, "bank conflict")),
        `, so a request takes ${passes} times as long as it might.`,
      ]
    : [make("b", {}, "no bank conflicts"), "."];
  return make(
    "p.facts",
    {},
    `Over the grid, this line makes ${counted(traffic.sharedRequests, "request")} to shared memory, with `,
    verdict,
  );
}

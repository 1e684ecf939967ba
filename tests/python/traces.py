"""Reads the recordings in a trace's page, as docs/trace.md describes them."""

import base64
import json
import re
import zlib

import numpy as np

import tilery

STEP, VALUE, OFFSETS, LANES, COUNTS, CELLS = range(6)
READ, WRITTEN, MASKED, STRAY = 1, 2, 4, 8


class Recording(dict):
    __getattr__ = dict.__getitem__

    def __init__(self, text):
        data = zlib.decompress(base64.b64decode(text))
        end = 8 + int.from_bytes(data[:8], "little")
        super().__init__(json.loads(data[8:end]), heap=data[end:])

    def piece(self, offset, dtype):
        return np.frombuffer(
            self.heap[offset : offset + int.from_bytes(self.heap[offset - 8 : offset], "little")], dtype
        )

    def tile(self, offset, element, count):
        kind = {"i1": "u1", "u1": "u1", "ptr": "i8", "f64": "f8"}.get(element)
        dtype = np.dtype(kind or (f"{element[0]}{int(element[1:]) // 8}" if element[0] in "iu" else "f4"))
        words = self.piece(offset, f"u{dtype.itemsize}")
        if len(words) < count:
            bits = np.arange(count)[:, None] >> np.arange(len(words) - 1) & 1
            words = words[0] + (bits.astype(words.dtype) * words[1:]).sum(axis=1, dtype=words.dtype)
        return words.view(dtype)

    def events(self, program):
        return self.piece(self.programs[program]["events"], "u4").reshape(-1, 4).tolist()

    def text(self, account):
        function, line, _ = self.accounts[account]["frames"][0]
        return self.functions[function]["lines"][line - self.functions[function]["first"]].strip()

    def lines(self, program=0):
        """The text of each step's line, or the number of steps that were left out there."""
        steps = [event for event in self.events(program) if event[0] == STEP]
        return [
            item
            for _, site, left_out, _ in steps
            for item in (left_out, site < len(self.accountOf) and self.text(self.accountOf[site]))
            if item
        ]

    def seen(self, label, program=0, kind=VALUE):
        """Each tile that the program showed under a label."""
        found = []
        for event, number, piece, _ in self.events(program):
            if event == kind and (site := self.sites[str(number)])["label"] == label:
                element = {OFFSETS: "ptr", LANES: "u8"}.get(kind, site["element"])
                found.append(self.tile(piece, element, 1 << site["kept"].bit_count()))
        return found

    def costs(self, program=None):
        """(read, written, FLOPs) by line."""
        costs = {}
        tallies = self.piece(self.tallies if program is None else self.programs[program]["tallies"], "f8")
        for account, tally in enumerate(tallies.reshape(-1, 3)):
            if tally.any():
                costs[self.text(account)] = tuple(tally + costs.get(self.text(account), 0))
        return costs

    def chart(self, name, program=None, field="marks"):
        number, array = next(entry for entry in enumerate(self.arrays) if entry[1]["name"] == name)
        cells = self.piece(array[field], "u1" if field == "marks" else "u4")
        if program is not None:
            cells, runs = np.zeros_like(cells), self.piece(self.programs[program]["cells"], "u4")[number]
            for first, count, marks in self.piece(runs, "u2").reshape(-1, 3) if runs else ():
                cells[first : first + count] = marks
        return cells.reshape(array["height"], array["width"])


def recordings(page):
    return [Recording(text) for text in re.findall(r'class="recording">([^<]*)<', page)]


def record(launch, *args, programs=None, **kwargs):
    with tilery.trace(programs=programs) as trace:
        launch(*args, **kwargs)
    (recording,) = recordings(trace._html())
    assert "problem" not in recording and "gpuProblem" not in recording, recording
    assert recording.get("gpu", {"hasFinished": True})["hasFinished"], recording.gpu["fault"]
    return recording

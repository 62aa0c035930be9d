// The lines of a log that a page holds, and those of them that it shows.
import { plainText } from './ansi.js';

export const KEPT_LINES = 200000;
const KEPT_CHARACTERS = 40e6;
const LONGEST = 4000;

const decoder = new TextDecoder();

function decode(base64) {
  const binary = atob(base64.slice(0, 4 * LONGEST));
  return /[\x80-\xff]/.test(binary) ? decoder.decode(Uint8Array.from(binary, (character) => character.charCodeAt(0))) : binary;
}

export class Logbook {
  lines = [];
  /** The lines that pass the filter, as of the last refresh, and the places among them of those that match the search. */
  shown = [];
  matches = [];
  /** Counts the lines that have come, that have been dropped for room, and that have left the top of `shown`. */
  added = 0;
  dropped = 0;
  shifted = 0;
  instances = new Set();
  /** The time of the newest line, from which a lost stream goes on. */
  newest = '';

  #characters = 0;
  #sifted = 0;
  #view = {};
  #overlong = new Set();
  #seen = new Set();

  add(batch) {
    for (const { instance, service, time, stderr, note, data } of batch) {
      if (!data || (this.#seen.size && this.#seen.delete(`${instance} ${time}`))) continue;
      const ends = atob(data.slice(-4)).endsWith('\n');
      const continues = this.#overlong.delete(instance);
      let raw = decode(data).replace(/\r?\n$/, '');
      if (raw.length > LONGEST) raw = `${raw.slice(0, LONGEST)}… (the download has all of this line)`;
      if (!ends && (continues || raw.length > LONGEST)) this.#overlong.add(instance);
      if (continues) continue;
      const line = { instance, service, time, at: Date.parse(time), stderr, note, raw, number: this.added++ };
      if (!(line.at < Date.parse(this.newest))) this.newest = time;
      this.instances.add(instance);
      this.#characters += raw.length;
      this.lines.push(line);
    }
    this.#trim();
  }

  /** A stream that goes on from `newest` repeats the lines of that moment. */
  expectRepeats() {
    const from = Date.parse(this.newest);
    this.#seen = new Set(this.lines.slice(-5000).filter((line) => line.at >= from).map((line) => `${line.instance} ${line.time}`));
  }

  #trim() {
    while (this.lines.length > KEPT_LINES * 1.1 || this.#characters > KEPT_CHARACTERS) {
      const gone = this.lines.splice(0, Math.ceil(this.lines.length / 11));
      this.#characters -= gone.reduce((sum, line) => sum + line.raw.length, 0);
      this.dropped += gone.length;
    }
  }

  /** How many lines have come since the last refresh. */
  get unseen() {
    return this.added - this.#sifted;
  }

  /** Brings `shown` up to date. A paused view is only sifted again if its filter has changed, and gains no line. */
  refresh(view, paused) {
    const end = paused ? this.#sifted : this.added;
    if (['search', 'onlyMatches', 'onlyErrors'].some((key) => view[key] !== this.#view[key])) {
      [this.shown, this.matches, this.#sifted, this.#view] = [[], [], 0, view];
    }
    if (!paused) this.#dropFromShown();
    const search = view.search.toLowerCase();
    for (let i = Math.max(0, this.#sifted - this.dropped); i < end - this.dropped; i++) {
      const line = this.lines[i];
      if (view.onlyErrors && !line.stderr && !line.note) continue;
      if (search) line.lower ??= plainText(line.raw).toLowerCase();
      const matches = search !== '' && line.lower.includes(search);
      if (matches) this.matches.push(this.shown.length);
      if (matches || !search || !view.onlyMatches) this.shown.push(line);
    }
    this.#sifted = end;
  }

  #dropFromShown() {
    if (!(this.shown[0]?.number < this.dropped)) return;
    const before = this.shown.length;
    this.shown = this.shown.filter((line) => line.number >= this.dropped);
    const gone = before - this.shown.length;
    this.matches = this.matches.filter((place) => place >= gone).map((place) => place - gone);
    this.shifted += gone;
  }
}

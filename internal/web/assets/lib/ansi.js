// biome-ignore-all lint/suspicious/noControlCharactersInRegex: they are what this file is about
// Turns a line of a program's output into text with styles. Colours are honoured; all else that could steer a
// terminal is spelled out.

const COLOUR = /\x1b\[([0-9;]*)m/g;
const UNPRINTABLE = /[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

function spell(character) {
  const code = character.charCodeAt(0);
  return code < 0x80 ? `\\x${code.toString(16).padStart(2, '0')}` : `\\u${code.toString(16).padStart(4, '0')}`;
}

const printable = (text) => text.replace(UNPRINTABLE, spell);

export const plainText = (line) => printable(line.replace(COLOUR, ''));

/** The nearest of the eight colours, which each theme has in shades that can be read on its background. */
function nearest(red, green, blue) {
  const [low, high] = [Math.min(red, green, blue), Math.max(red, green, blue)];
  if (high - low < 32) return high < 170 ? 0 : 7;
  const strong = (value) => Number(value > (low + high) / 2);
  return strong(red) + 2 * strong(green) + 4 * strong(blue);
}

function extended(codes) {
  if (codes.shift() === 2) return nearest(...codes.splice(0, 3));
  const index = codes.shift();
  if (index < 16) return index % 8;
  if (index >= 232) return index < 248 ? 0 : 7;
  return nearest(...[36, 6, 1].map((step) => (Math.floor((index - 16) / step) % 6) * 51));
}

function applyCodes(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    if (code === 0) style = {};
    else if (code === 1) style.weight = 'bold';
    else if (code === 2) style.weight = 'faint';
    else if (code === 22) style.weight = null;
    else if (code === 4 || code === 24) style.line = code === 4 && 'underlined';
    else if (code === 38) style.colour = `fg${extended(codes)}`;
    else if (code === 48) style.ground = `bg${extended(codes)}`;
    else if (code === 39) style.colour = null;
    else if (code === 49) style.ground = null;
    else if (code % 10 < 8 && [3, 9].includes(Math.floor(code / 10))) style.colour = `fg${code % 10}`;
    else if (code % 10 < 8 && [4, 10].includes(Math.floor(code / 10))) style.ground = `bg${code % 10}`;
  }
  return style;
}

/** Returns [{text, classes}], whose texts make up plainText(line). */
export function styled(line) {
  let style = {};
  const runs = [];
  line.split(COLOUR).forEach((part, i) => {
    if (i % 2) style = applyCodes(style, part.split(';').map(Number));
    else if (part) runs.push({ text: printable(part), classes: Object.values(style).filter(Boolean).join(' ') });
  });
  return runs;
}

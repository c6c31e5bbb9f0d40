// Numbers in the words and units that the page shows.

const whole = new Intl.NumberFormat("en");
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

export const count = (number) => whole.format(number);

export const countOf = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// A line never ends between a sign and its number.
export const unbroken = (text) => text.replace(/([≤>]) /g, "$1\u00a0");

export function percent(share, digits = 0) {
  const least = 10 ** -digits;
  return share > 0 && 100 * share < least / 2 ? `<${least}%` : `${(100 * share).toFixed(digits)}%`;
}

// The multiple of kW that keeps a value below 10,000, such as [1000, "MW"], as `Unit.fitting` does.
export function powerUnit(kw) {
  const step = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(kw) / 10) / 3)));
  return [1000 ** step, ["kW", "MW", "GW", "TW"][step]];
}

// What curves of this size are divided by, and what follows their numbers.
export function scaleOf(unit, largest) {
  const [factor, name] = powerUnit(largest);
  return unit === "shape" ? [1, "×"] : [factor, ` ${name}`];
}

// A value of a curve. Give `largest` for several values to share one multiple of kW.
export function load(value, unit, largest = value) {
  const [factor, suffix] = scaleOf(unit, largest);
  return threeDigits.format(value / factor).replace("-", "−") + suffix;
}

export const energy = (kwh) => `${load(kwh, "kw")}h`;

// The lowest and highest values of some curves, with zero always between them.
export function extent(curves) {
  let [low, high] = [0, 0];
  for (const curve of curves) {
    for (const value of curve) {
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  return low === high ? [0, 1] : [low, high];
}

// The next round number away from zero.
export function rounded(value) {
  if (!value) return 0;
  const power = 10 ** Math.floor(Math.log10(Math.abs(value)));
  const step = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10].find((step) => step * power >= Math.abs(value));
  return Math.sign(value) * step * power;
}

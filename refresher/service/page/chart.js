// Misses for each day, as bars and as a table.

import { h } from "./dom.js";
import { table } from "./widgets.js";
import { day, number, percent } from "./words.js";

const DAY_MS = 86_400_000;

/** From the first day with attempts until today, so that a gap shows as one. */
function everyDay(days) {
  const known = new Map(days.map((each) => [Date.parse(each.day), each]));
  const all = [];
  for (let time = Date.parse(days[0].day); time <= Math.max(Date.now(), ...known.keys()); time += DAY_MS) {
    all.push(known.get(time) ?? { day: time, attempts: 0, misses: 0 });
  }
  return all;
}

/** A round number, no lower than `value`, whose half is whole too. */
function ceiling(value) {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(value / 4)));
  return Math.max(2, Math.ceil(value / step) * step);
}

export function missChart(days) {
  const all = everyDay(days);
  const worst = all.reduce((a, b) => (b.misses > a.misses ? b : a));
  const top = ceiling(worst.misses);
  const bar = (each) => h("div", { title: `${day(each.day)}: ${number(each.misses)} of ${number(each.attempts)} missed` },
    h("i", { style: { height: `${(100 * each.misses) / top}%` } }));
  return [
    h("div", { class: "chart", role: "img", "aria-label": `Misses each day. The most was ${number(worst.misses)}, on ${day(worst.day)}.` },
      h("div", { class: "scale" }, [top, top / 2, 0].map((value) => h("span", {}, number(value)))),
      h("div", { class: "bars" }, all.map(bar)),
      h("div", { class: "ends" }, h("span", {}, day(all[0].day)), all.length > 1 && h("span", {}, day(all.at(-1).day)))),
    h("details", {}, h("summary", {}, "Show the figures"), table(days.toReversed(), {
      "Day (UTC)": (each) => day(each.day),
      Attempts: (each) => number(each.attempts),
      Missed: (each) => `${number(each.misses)} (${percent(each.misses, each.attempts)})`,
    })),
  ];
}

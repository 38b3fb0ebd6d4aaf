// Draws an owner's nodes in columns, each to the right of what it needs.

import { html, sign, svg } from "./dom.js";

const BOX = { width: 232, height: 62, across: 56, down: 12 };
const LETTERS = { title: 26, line: 33 };
// Nodes that need nothing and that nothing needs are set in rows of this many.
const LOOSE_PER_ROW = 4;

const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

const holdsUp = (need, node) => node.waitsFor != null && (need.node.path === node.waitsFor || need.isHeld);

// A mount that holds nodes is not drawn. What it needs, its first nodes need; and whoever needs it needs its last nodes.
function boxesOf(nodes) {
  const byPath = new Map(nodes.map((node) => [node.path, node]));
  const parents = new Set(nodes.map((node) => node.parent));
  const leaves = nodes.filter((node) => !parents.has(node.path));
  const isIn = (path, outer) => path === outer || path.startsWith(`${outer}/`);
  const lastOf = (path) => {
    const inside = leaves.filter((leaf) => isIn(leaf.path, path));
    return inside.filter((leaf) => !inside.some((other) => other.needs.includes(leaf.path)));
  };
  const needsOf = (node) => {
    const parent = byPath.get(node.parent);
    const inherits = parent && !node.needs.some((need) => isIn(need, parent.path));
    return [...node.needs, ...(inherits ? needsOf(parent) : [])];
  };
  const boxes = new Map();
  for (const node of leaves) {
    // A node comes after all that it needs, so those have their boxes by now.
    const needs = [...new Set(needsOf(node).flatMap(lastOf))].map((need) => boxes.get(need.path)).filter(Boolean);
    needs.forEach((need) => (need.isNeeded = true));
    const [column, isHeld] = [Math.max(0, ...needs.map((need) => need.column + 1)), needs.some((need) => holdsUp(need, node))];
    boxes.set(node.path, { node, needs, column, isHeld });
  }
  return [...boxes.values()];
}

// Puts each box level with what it needs, or else as far down as it must go. The loose ones go on top.
function place(boxes) {
  const isLoose = (box) => box.needs.length === 0 && !box.isNeeded;
  const loose = boxes.filter(isLoose);
  loose.forEach((box, index) => {
    [box.column, box.row] = [index % LOOSE_PER_ROW, Math.floor(index / LOOSE_PER_ROW)];
  });
  const [top, free] = [Math.ceil(loose.length / LOOSE_PER_ROW), []];
  for (const box of boxes.filter((box) => !isLoose(box))) {
    const level = box.needs.reduce((sum, need) => sum + need.row, 0) / (box.needs.length || 1);
    box.row = Math.max(level, free[box.column] ?? top);
    free[box.column] = box.row + 1;
  }
  for (const box of boxes) {
    [box.x, box.y] = [1 + box.column * (BOX.width + BOX.across), 1 + box.row * (BOX.height + BOX.down)];
  }
}

function arrow(need, box) {
  const [x1, y1, x2, y2] = [need.x + BOX.width, need.y + BOX.height / 2, box.x, box.y + BOX.height / 2];
  const bend = x2 - BOX.across;
  const line = `M${x1},${y1} H${bend} C${bend + 28},${y1} ${x2 - 28},${y2} ${x2},${y2} m-6,-4 l6,4 l-6,4`;
  return svg("path", { d: line, class: holdsUp(need, box.node) ? "edge waiting" : "edge" });
}

function drawn({ node, x, y }) {
  const line = (down, type, text) => svg("text", { x: 12, y: down, class: type }, text);
  // A message may start with its object's name, which would fill the box.
  const own = node.message?.replace(/^\w+ \S+\/\S+: /, "") ?? node.state;
  const why = node.waitsFor != null ? `waits for ${node.waitsFor}` : own;
  return svg(
    "g",
    { class: `node ${node.state}`, transform: `translate(${x},${y})`, "data-path": node.path },
    svg("title", {}, `${node.path}: ${node.message ?? node.state}`),
    svg("rect", { width: BOX.width, height: BOX.height, rx: 6 }),
    line(20, "title", `${sign(node.state)} ${cut(node.path, LETTERS.title)}`),
    line(37, "kind", cut(node.objects[0]?.kind ?? node.kind ?? node.type, LETTERS.line)),
    line(53, "why", cut(why, LETTERS.line)),
  );
}

export function graph(nodes) {
  const boxes = boxesOf(nodes);
  if (boxes.length === 0) return null;
  place(boxes);
  const width = Math.max(...boxes.map((box) => box.x)) + BOX.width + 1;
  const height = Math.max(...boxes.map((box) => box.y)) + BOX.height + 1;
  const arrows = boxes.map((box) => box.needs.map((need) => arrow(need, box)));
  const picture = { id: "graph", width, height, role: "img", "aria-label": "The nodes, and what each needs" };
  return html("div", { class: "card picture" }, svg("svg", picture, arrows, boxes.map(drawn)));
}

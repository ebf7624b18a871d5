"use strict";
const $ = (id) => document.getElementById(id);
const { frames, map, colours, edge } = JSON.parse($("data").textContent);
const stops = frames.filter((frame) => frame.stop);
const IMAGE_PX = 1000; // the side of each picture on the map before its transform, as in the style sheet
const REACH_PX = 30;
const view = { x: 0, y: 0, scale: 1 }; // the centre in metres, and pixels per metre
let selected = stops.find((frame) => frame.corners) ?? stops[0];

const spot = (frame) => frame.at ?? frame.truth;
const nearest = (items, distance) => items.reduce((a, b) => (distance(b) < distance(a) ? b : a), items[0]);
const toScreen = ([x, y]) => [
  (x - view.x) * view.scale + $("map").clientWidth / 2,
  (y - view.y) * view.scale + $("map").clientHeight / 2,
];

// The largest of 1, 2, 5, 10, 20... that is at most the limit.
function roundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((digit) => digit * power <= limit) ?? 1);
}

function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.lineCap = pen.lineJoin = "round";
  return pen;
}

function line(pen, points, colour, width) {
  pen.beginPath();
  points.forEach((point) => pen.lineTo(...point));
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
}

function dot(pen, [x, y], radius, colour, edge = colour) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: colour, strokeStyle: edge, lineWidth: 1 }).fill();
  pen.stroke();
}

function cross(pen, [x, y], colour) {
  for (const slant of [-6, 6]) line(pen, [[x - 6, y - slant], [x + 6, y + slant]], colour, 2);
}

function eachPair(key, draw) {
  frames.forEach((frame, i) => frame[key] !== undefined && frames[i - 1]?.[key] !== undefined && draw(frames[i - 1], frame));
}

// The map

// The homography takes the unit square to metres from the origin.
function lay(image, origin, [[a, b, c], [d, e, f], [g, h, i]]) {
  const [left, top] = toScreen(origin);
  const column = (x, y, w, per) => [(x * view.scale + left * w) / per, (y * view.scale + top * w) / per, 0, w / per];
  const matrix = [...column(a, d, g, IMAGE_PX), ...column(b, e, h, IMAGE_PX), 0, 0, 1, 0, ...column(c, f, i, 1)];
  image.style.transform = `matrix3d(${matrix})`;
}

const layBox = (image, [x, y, width, height]) => lay(image, [x, y], [[width, 0, 0], [0, height, 0], [0, 0, 1]]);

function drawEllipse(pen, frame, colour, width) {
  const [major, minor, angle] = frame.ellipse;
  pen.beginPath();
  pen.ellipse(...toScreen(frame.at), major * view.scale, minor * view.scale, angle, 0, 2 * Math.PI);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
}

// Those that are at least a gap apart along the track, so that they don't bury it.
function spaced(items, gapPx) {
  let last;
  return items.filter((frame) => {
    const apart = !last || Math.hypot(spot(frame)[0] - last[0], spot(frame)[1] - last[1]) * view.scale >= gapPx(frame);
    if (apart) last = spot(frame);
    return apart;
  });
}

function drawMap() {
  layBox($("overview"), map.box);
  if (selected.closeUp) layBox($("close-up"), selected.closeUp.box);
  const pen = cleared($("track"));
  if (selected.corners) {
    lay($("overlay"), selected.corners[0], selected.homography);
    line(pen, [...selected.corners, selected.corners[0]].map(toScreen), "#fff", 1.5);
  }
  eachPair("truth", (a, b) => line(pen, [a.truth, b.truth].map(toScreen), colours.truth, 2));
  for (const frame of spaced(stops.filter((stop) => stop.at), (stop) => 2 * stop.ellipse[0] * view.scale)) {
    drawEllipse(pen, frame, "#fffa", 1);
  }
  eachPair("at", (a, b) => line(pen, [a.at, b.at].map(toScreen), colours[b.status], 3));
  for (const frame of spaced(stops.filter(spot), () => 9)) {
    if (frame.at && frame.truth) line(pen, [frame.at, frame.truth].map(toScreen), colours.truth, 1);
    dot(pen, toScreen(spot(frame)), 3.5, colours[frame.status], "#fff");
  }
  for (const frame of frames) if (frame.false) cross(pen, toScreen(frame.at), "#fff");
  if (selected.at) drawEllipse(pen, selected, "#fff", 2);
  if (spot(selected)) dot(pen, toScreen(spot(selected)), 7, colours[selected.status], "#fff");
  if (selected.at && selected.truth) dot(pen, toScreen(selected.truth), 3.5, colours.truth, "#fff");
  const metres = roundStep(140 / view.scale);
  $("scale").style.width = `${metres * view.scale}px`;
  $("scale").textContent = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
}

function fit(points, share) {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) =>
    [Math.min, Math.max].map((pick) => pick(...points.map((point) => point[axis]))));
  const scale = share * Math.min($("map").clientWidth / (right - left), $("map").clientHeight / (bottom - top));
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, scale });
  drawMap();
}

function fitAll() {
  const [x, y, width, height] = map.box;
  fit([[x, y], [x + width, y + height], ...frames.filter((frame) => frame.at).map(spot)], 0.98);
}

function zoom(factor, right = 0, down = 0) {
  const scale = Math.min(Math.max(view.scale * factor, 1e-3), 100);
  view.x += right / view.scale - right / scale;
  view.y += down / view.scale - down / scale;
  view.scale = scale;
  drawMap();
}

// The charts

const MARGIN = { left: 44, right: 12, top: 8, bottom: 34 };
// A clock that runs backwards would fold the charts, so they then count frames.
const byTime = frames.every((frame, i) => i === 0 || frame.t > frames[i - 1].t);
const along = (frame) => (byTime ? frame.t - frames[0].t : frame.index);
const span = along(frames.at(-1)) || 1;
const toChart = (canvas, value) => MARGIN.left + (value / span) * (canvas.clientWidth - MARGIN.left - MARGIN.right);

function drawChart(canvas, series) {
  const pen = cleared(canvas);
  const floor = canvas.clientHeight - MARGIN.bottom;
  const values = frames.flatMap((frame) => Object.keys(series).map((key) => frame[key] ?? 0));
  const highest = roundStep(2.5 * Math.max(1, ...values));
  const x = (frame) => toChart(canvas, along(frame));
  // A square root leaves room for the usual values under one tall spike.
  const y = (value) => floor - Math.sqrt(value / highest) * (floor - MARGIN.top);
  Object.assign(pen, { fillStyle: "#5b6570", textAlign: "right", textBaseline: "middle" });
  for (const value of [0, ...[0.1, 0.5, 1].map((share) => roundStep(share * highest))]) {
    line(pen, [[MARGIN.left, y(value)], [toChart(canvas, span), y(value)]], "#e1e5e9", 1);
    pen.fillText(+value.toPrecision(3), MARGIN.left - 8, y(value));
  }
  pen.textAlign = "center";
  const step = Math.max(roundStep((span * 180) / canvas.clientWidth), byTime ? 0 : 1);
  for (let value = 0; value <= span * 0.98; value += step) {
    pen.fillText(byTime ? `${+value.toPrecision(6)} s` : `frame ${value}`, toChart(canvas, value), floor + 24);
  }
  for (const status of ["fix", "coast", "lost"]) { // the worst is drawn last, so that it is never covered
    pen.fillStyle = colours[status];
    frames.forEach((frame, i) => {
      const [left, right] = [-1, 1].map((side) => (x(frame) + x(frames[i + side] ?? frame)) / 2);
      if (frame.status === status) pen.fillRect(left - 0.5, floor + 6, right - left + 1, 7);
    });
  }
  for (const [key, colour] of Object.entries(series)) {
    eachPair(key, (a, b) => line(pen, [a, b].map((frame) => [x(frame), y(frame[key])]), colour, 1.2));
    for (const frame of frames) if (key in frame) dot(pen, [x(frame), y(frame[key])], frames.length < 100 ? 2 : 0.3, colour);
  }
  if (series.error) for (const frame of frames) if (frame.false) cross(pen, [x(frame), y(frame.error)], colours.lost);
  line(pen, [[x(selected), MARGIN.top], [x(selected), floor + 14]], "#cc79a7", 2);
}

function draw() {
  drawMap();
  drawChart($("accuracy"), { sigma: "#0072b2", error: "#1d232a" });
  drawChart($("speed"), { ms: "#1d232a" });
}

// The selected frame

function show(image, url) {
  image.hidden = !url;
  if (url) image.src = url;
}

function select(frame) {
  selected = frame ?? selected;
  const { name, status, t, place, height, sigma, error, ms, sent, reason, image, corners, closeUp } = selected;
  const unit = (value, text) => (value === undefined ? undefined : `${value} ${text}`);
  const facts = {
    Status: selected.false ? `${status}, and false` : status,
    Sent: sent ? "yes" : "no",
    Refusal: reason,
    Time: unit(t, "s"),
    Position: place,
    Height: unit(height, "m"),
    Sigma: unit(sigma, "m"),
    Error: unit(error, "m"),
    Took: unit(ms, "ms"),
  };
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const known = Object.entries(facts).filter(([, value]) => value !== undefined);
  $("facts").replaceChildren(...known.flatMap(([label, value]) => [element("dt", label), element("dd", value)]));
  $("name").textContent = name;
  show($("photo"), image);
  $("photo").style.clipPath = $("overlay").style.clipPath = corners ? edge : "";
  show($("overlay"), corners && image);
  show($("close-up"), closeUp?.url);
  $("fade").hidden = $("zoom-frame").disabled = !corners;
  $("previous").disabled = selected === stops[0];
  $("next").disabled = selected === stops.at(-1);
  if (selected.at) {
    const [x, y] = toScreen(selected.at);
    if (x < 0 || y < 0 || x > $("map").clientWidth || y > $("map").clientHeight) [view.x, view.y] = selected.at;
  }
  draw();
}

const move = (step) => select(stops[stops.indexOf(selected) + step]);

let drag;
$("track").onpointerdown = (event) => {
  drag = { x: event.offsetX, y: event.offsetY, from: { ...view }, moved: false };
  $("track").setPointerCapture(event.pointerId);
};
$("track").onpointermove = (event) => {
  if (!drag) return;
  const [right, down] = [event.offsetX - drag.x, event.offsetY - drag.y];
  drag.moved ||= Math.hypot(right, down) > 4;
  if (!drag.moved) return;
  Object.assign(view, { x: drag.from.x - right / view.scale, y: drag.from.y - down / view.scale });
  drawMap();
};
$("track").onpointerup = (event) => {
  const distance = (frame) => Math.hypot(...toScreen(spot(frame)).map((px, axis) => px - [event.offsetX, event.offsetY][axis]));
  const frame = nearest(stops.filter(spot), distance);
  if (drag && !drag.moved && frame && distance(frame) < REACH_PX) select(frame);
  drag = undefined;
};
$("track").onwheel = (event) => {
  event.preventDefault();
  zoom(1.25 ** -Math.sign(event.deltaY), event.offsetX - $("map").clientWidth / 2, event.offsetY - $("map").clientHeight / 2);
};
for (const chart of document.querySelectorAll(".chart")) {
  chart.onclick = (event) => select(nearest(stops, (frame) => Math.abs(toChart(chart, along(frame)) - event.offsetX)));
}
$("zoom-in").onclick = () => zoom(1.6);
$("zoom-out").onclick = () => zoom(1 / 1.6);
$("zoom-frame").onclick = () => fit([...selected.corners, selected.at], 0.8);
$("zoom-all").onclick = fitAll;
$("previous").onclick = () => move(-1);
$("next").onclick = () => move(1);
$("opacity").oninput = () => ($("overlay").style.opacity = $("opacity").value);
onkeydown = (event) => event.target !== $("opacity") && move({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0);
onresize = draw;

$("overview").src = map.url;
$("opacity").oninput();
fitAll();
select();

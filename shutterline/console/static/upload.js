// Sends a listing's new files a few at a time, and follows each until it has a score or a reason.
"use strict";

const AT_ONCE = 3;
const panel = $("#uploads");
const queue = [];
const scoring = new Map();
let sending = 0;

function report(row, text, state) {
  row.className = state;
  row.lastChild.textContent = text;
  const [all, good, bad] = ["li", ".good", ".bad"].map((selector) => panel.querySelectorAll(selector).length);
  const result = `${good} added${bad ? `, ${bad} not added` : ""}`;
  $("h2", panel).textContent = good + bad < all ? `Adding photos: ${good + bad} of ${all}` : result;
}

async function send() {
  if (sending >= AT_ONCE || !queue.length) return;
  const { file, row } = queue.shift();
  sending += 1;
  report(row, "Uploading…", "busy");
  try {
    const headers = { "HX-Request": "true", "Content-Type": "application/octet-stream" };
    const answer = await fetch($("#files").dataset.to, { method: "POST", headers, body: file });
    if (answer.ok) {
      scoring.set(row, (await answer.json()).id);
      report(row, "Scoring…", "busy");
    } else {
      report(row, await answer.text(), "bad");
    }
  } catch {
    report(row, "It could not be sent: it is a folder, it is too large, or the service does not answer.", "bad");
  }
  sending -= 1;
  send();
}

async function follow() {
  const asked = [...scoring].slice(0, 50);
  try {
    const query = new URLSearchParams(asked.map(([, id]) => ["id", id]));
    const answer = asked.length && (await fetch(`/uploads?${query}`, { headers: { "HX-Request": "true" } }));
    if (!answer?.ok) return;
    const { photos } = await answer.json();
    for (const [row, id] of asked) {
      const photo = photos.find((one) => one.id === id) ?? { reason: "It was deleted." };
      if (photo.status === "pending") continue;
      scoring.delete(row);
      if (photo.status === "ready" && !photo.replacement) report(row, `${photo.score?.toFixed(2)} · ${photo.category}`, "good");
      else report(row, photo.reason, "bad");
      refresh();
    }
  } catch {
    // The page's own refresh reports an outage, and the next turn asks again.
  } finally {
    setTimeout(follow, 400);
  }
}

$("#files").addEventListener("change", ({ target }) => {
  for (const file of target.files) {
    const row = element("li");
    row.append(element("span", file.name), element("span", "Waiting"));
    $("ul", panel).append(row);
    panel.hidden = false;
    queue.push({ file, row });
    send();
  }
  target.value = "";
});

$("button", panel).addEventListener("click", () => {
  panel.querySelectorAll(".good, .bad").forEach((row) => row.remove());
  panel.hidden = true;
});
window.addEventListener("beforeunload", (event) => sending && event.preventDefault());
follow();

// Sends the drop zone's files as soon as they are chosen, with progress and a way to stop.

const form = document.querySelector("form.drop-zone");
const input = form.querySelector("input[type=file]");
const status = form.querySelector(".upload-status");
const problem = form.querySelector("[role=alert]");

function stop(message) {
  status.hidden = true;
  problem.hidden = !message;
  problem.textContent = message;
  input.value = "";
}

function send() {
  const bytes = [...input.files].reduce((total, file) => total + file.size, 0);
  const limit = Number(form.dataset.maxBytes);
  if (bytes > limit) {
    stop(`An upload may hold up to ${(limit / 1e6).toLocaleString("en")} MB.`);
    return;
  }
  const request = new XMLHttpRequest();
  request.upload.onprogress = ({ loaded, total }) => {
    status.querySelector("progress").value = loaded / total;
  };
  request.onload = () => {
    if (request.status === 201) {
      stop("");
      location.assign(request.getResponseHeader("Location"));
    } else if (request.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
      stop(request.responseText);
    } else {
      stop("The server did not take the files. Reload the page and try again.");
    }
  };
  request.onerror = () => stop("The connection broke during the upload. Try again.");
  request.onabort = () => stop("");
  status.querySelector("button").onclick = () => request.abort();
  status.hidden = false;
  request.open("POST", form.action);
  request.send(new FormData(form));
}

input.addEventListener("change", () => input.files.length && send());
for (const name of ["dragenter", "dragleave", "drop"]) {
  input.addEventListener(name, () => form.classList.toggle("dragging", name === "dragenter"));
}

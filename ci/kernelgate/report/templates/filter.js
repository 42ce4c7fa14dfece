const filter = document.getElementById("filter");
filter?.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  const failures = [...document.querySelectorAll(".failure")];
  for (const failure of failures) {
    const text = failure.textContent.toLowerCase();
    failure.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("shown").textContent = failures.filter((failure) => !failure.hidden).length;
});

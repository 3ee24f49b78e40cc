// A click on a heading sorts the rows by that column, and a second click turns them round. Empty cells stay last.
for (const table of document.querySelectorAll("table.sortable")) {
  const [head, ...rows] = table.rows;
  for (const heading of head.cells) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of head.cells) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const text = (row) => row.cells[heading.cellIndex].textContent;
      const numeric = rows.every((row) => !isNaN(text(row)));
      const order = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      rows.sort((a, b) => !text(a) - !text(b) || sign * order(text(a), text(b)));
      head.after(...rows);
    });
  }
}

// The plan builder. Without this, ticks count in the page's order.

for (const group of document.querySelectorAll("[data-ordered]")) {
  const order = group.querySelector("[type=hidden]");
  group.addEventListener("input", ({ target }) => {
    const others = order.value.split(" ").filter((word) => word && word !== target.value);
    order.value = [...others, ...(target.checked ? [target.value] : [])].join(" ");
  });
}

// A folded item says what it holds.
for (const summary of document.querySelectorAll("[data-summary]")) {
  const item = summary.closest("details");
  item.addEventListener("input", () => {
    const stated = [...item.querySelectorAll(".field")].flatMap((field) => {
      const { type, value } = field.querySelector("input:not([type=checkbox])");
      const words = type === "hidden" ? value.replaceAll(" ", ", ") : value.trim();
      return words ? [`${field.firstElementChild.textContent} ${words}`] : [];
    });
    summary.textContent = stated.join("; ") || "defaults";
  });
}

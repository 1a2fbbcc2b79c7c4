// Runs before the page is drawn, so that a chosen theme never flashes the other.
{
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = localStorage.getItem("netweir-theme") ?? "";
  addEventListener("click", (event) => {
    if (!event.target.closest?.("#theme")) return;
    const next = (root.dataset.theme || system()) === "dark" ? "light" : "dark";
    // Choosing what the system has means following the system again.
    root.dataset.theme = next === system() ? "" : next;
    localStorage.setItem("netweir-theme", root.dataset.theme);
  });
}

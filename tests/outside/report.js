// Measures the report as a reader would meet it. report.rs holds what each figure must be.
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const shownSkills = () =>
    all("#skills tbody")
      .filter((body) => body.checkVisibility())
      .map((body) => body.querySelector("b").textContent);

  const atFirst = shownSkills();
  for (const box of all(".all input")) box.click();
  for (const details of all("details")) details.open = true;
  const heading = all("#skills th button")[2];
  heading.click();
  const mostUsed = shownSkills();
  heading.click();
  const leastUsed = shownSkills();

  const luminance = (color) => {
    const [red, green, blue] = color.match(/[\d.]+/g).map((part) => {
      const share = part / 255;
      return share <= 0.04045 ? share / 12.92 : ((share + 0.055) / 1.055) ** 2.4;
    });
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const background = (element) => {
    const color = getComputedStyle(element).backgroundColor;
    return color === "rgba(0, 0, 0, 0)" ? background(element.parentElement) : color;
  };

  // Each piece of text must lie within the screen, and within its cell if it is in a table.
  const overflowing = [];
  let smallestText = Infinity;
  let leastContrast = Infinity;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode;
    const element = text.parentElement;
    if (!text.data.trim() || !element.checkVisibility()) continue;
    const range = document.createRange();
    range.selectNode(text);
    const box = range.getBoundingClientRect();
    const room = (element.closest("td, th") ?? document.body).getBoundingClientRect();
    if (box.left < room.left - 1 || box.right > room.right + 1) overflowing.push(text.data);

    const style = getComputedStyle(element);
    smallestText = Math.min(smallestText, parseFloat(style.fontSize) * visualViewport.scale);
    const [ink, paper] = [style.color, background(element)].map((color) => luminance(color) + 0.05);
    leastContrast = Math.min(leastContrast, Math.max(ink / paper, paper / ink));
  }

  return {
    title: document.title,
    images: document.images.length,
    width: document.documentElement.scrollWidth,
    isDark: luminance(background(document.body)) < 0.1,
    summary: document.querySelector("#summary").innerText,
    overflowing,
    smallestText,
    leastContrast,
    atFirst,
    mostUsed,
    leastUsed,
  };
})();

const number = new URLSearchParams(location.search).get("n");
fetch(`/product.json?n=${number}`)
  .then((reply) => reply.json())
  .then(({ name, reviews }) => {
    const rows = Array.from({ length: reviews }, (_, n) => `<li>Review ${n} of ${name}</li>`);
    document.querySelector("main").innerHTML = `<h1>${name} ${number}</h1><ul>${rows.join("")}</ul>`;
  });

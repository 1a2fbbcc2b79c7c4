<?xml version="1.0" encoding="UTF-8"?>
<!-- The URLs are relative because the shop has no fixed address. -->
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url><loc>index.html</loc></url>
  <url><loc>page-2.html</loc></url>
  <url><loc>page-3.html</loc></url>
  <url><loc>books/emma.html</loc></url>
  <url><loc>books/dracula.html</loc></url>
  <url><loc>books/frankenstein.html</loc></url>
  <url><loc>books/middlemarch.html</loc></url>
  <url><loc>books/moby-dick.html</loc></url>
  <url><loc>books/walden.html</loc></url>
  <url><loc>books/kidnapped.html</loc></url>
  <url><loc>books/germinal.html</loc></url>
  <url><loc>books/ivanhoe.html</loc></url>
</urlset>

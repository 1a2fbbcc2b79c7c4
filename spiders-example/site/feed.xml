<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/">
  <channel>
    <title>Weir Books</title>
    <item>
      <title>Emma</title>
      <dc:creator>Jane Austen</dc:creator>
      <link>books/emma.html</link>
    </item>
    <item>
      <title>Dracula</title>
      <dc:creator>Bram Stoker</dc:creator>
      <link>books/dracula.html</link>
    </item>
    <item>
      <title>Frankenstein</title>
      <dc:creator>Mary Shelley</dc:creator>
      <link>books/frankenstein.html</link>
    </item>
    <item>
      <title>Middlemarch</title>
      <dc:creator>George Eliot</dc:creator>
      <link>books/middlemarch.html</link>
    </item>
    <item>
      <title>Moby-Dick</title>
      <dc:creator>Herman Melville</dc:creator>
      <link>books/moby-dick.html</link>
    </item>
    <item>
      <title>Walden</title>
      <dc:creator>Henry David Thoreau</dc:creator>
      <link>books/walden.html</link>
    </item>
    <item>
      <title>Kidnapped</title>
      <dc:creator>Robert Louis Stevenson</dc:creator>
      <link>books/kidnapped.html</link>
    </item>
    <item>
      <title>Germinal</title>
      <dc:creator>Émile Zola</dc:creator>
      <link>books/germinal.html</link>
    </item>
    <item>
      <title>Ivanhoe</title>
      <dc:creator>Walter Scott</dc:creator>
      <link>books/ivanhoe.html</link>
    </item>
  </channel>
</rss>

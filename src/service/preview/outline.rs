//! A page as a flat list of nodes, without whatever could run, load or lead anywhere.
//!
//! The browser builds its elements from the list. It parses no markup, so it cannot come to another
//! tree than ours, nor find a tag in what we took for text.

use foldhash::HashMap;
use futures_util::future::{join, join_all};
use serde::Serialize;
use tokio::time::timeout;
use url::Url;

use super::visitor::{PATIENCE, Visitor, imports, without_references};
use crate::crawl::Page;
use crate::dom::Place;

const MOST_NODES: usize = 200_000;

/// Left out with all that they hold.
const UNSHOWN: &str = "script link meta base title template iframe frame frameset fencedframe portal \
    object embed applet audio video source track animate animatemotion animatetransform set";

/// Attributes that name a URL or act by themselves. So do those that begin with `on`.
const ACTIVE: &str = "href src srcset imagesrcset srcdoc action formaction ping poster background \
    data manifest attributionsrc target download autofocus is";

#[derive(Default, Serialize)]
pub struct Outline {
    /// In document order.
    nodes: Vec<Node>,
    /// As `data:` URLs. Null for one that was refused or did not come.
    images: Vec<Option<String>>,
    /// The place in `nodes` of each style that is still to be fetched.
    #[serde(skip)]
    styles: Vec<(usize, Url)>,
    #[serde(skip)]
    image_places: HashMap<Url, usize>,
}

/// An element, or with no name a text.
#[derive(Default, Serialize)]
struct Node {
    /// Its number in our tree: the start of its `Place::range`.
    number: usize,
    /// The number of its element, or 0.
    parent: usize,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<(String, String)>,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    /// Its place in `images`.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<usize>,
}

fn is_among(name: &str, names: &str) -> bool {
    names
        .split_ascii_whitespace()
        .any(|other| other.eq_ignore_ascii_case(name))
}

impl Outline {
    pub fn of(page: &Page) -> Result<Outline, String> {
        let mut outline = Outline::default();
        if !page.is_markup() {
            outline.nodes.push(Node {
                name: "pre".into(),
                text: page.text().to_owned(),
                ..Node::default()
            });
            return Ok(outline);
        }
        let mut next = 0;
        for place in Place::root(page.document()?).subtree() {
            if place.range().start >= next && !outline.add(place, page) {
                next = place.range().end;
            }
            if outline.nodes.len() > MOST_NODES {
                return Err(format!(
                    "the page has more than {MOST_NODES} nodes, too many to show"
                ));
            }
        }
        Ok(outline)
    }

    /// Tells whether the nodes inside it are wanted too.
    fn add(&mut self, place: Place, page: &Page) -> bool {
        let mut node = Node {
            number: place.range().start,
            parent: place.parent().map_or(0, |parent| parent.range().start),
            name: place.name().to_owned(),
            ..Node::default()
        };
        let attribute = |name| place.attribute(name).unwrap_or_default();
        if let Some(text) = place.text() {
            node.text = text.into_owned();
        } else if !place.is_element() {
            return false;
        } else if place.is_xml() {
            let name = std::mem::replace(&mut node.name, "div".into());
            node.attributes.push(("data-xml".into(), name));
        } else if node.name == "link" && is_among("stylesheet", &attribute("rel")) {
            let url = page.link(&attribute("href"));
            if let Some(url) = url.filter(|_| !is_among("alternate", &attribute("rel"))) {
                self.add_style(&node, &attribute("media"), String::new(), Some(url));
            }
            return false;
        } else if node.name == "style" {
            let css = place.string();
            for (url, media) in imports(&css, page) {
                self.add_style(&node, &media, String::new(), Some(url));
            }
            self.add_style(&node, &attribute("media"), without_references(&css), None);
            return false;
        } else if is_among(&node.name, UNSHOWN) {
            return false;
        } else {
            node.attributes = inert_attributes(place);
            if node.name == "img" {
                // A script would have put the first in place of the second.
                let source = place
                    .attribute("data-src")
                    .or_else(|| place.attribute("src"));
                match source.filter(|source| !source.trim().is_empty()) {
                    Some(data) if data.starts_with("data:image/") => {
                        node.attributes.push(("src".into(), data.into()))
                    }
                    source => {
                        node.image = source
                            .and_then(|source| page.link(&source))
                            .map(|url| self.place_of(url))
                    }
                }
            }
        }
        self.nodes.push(node);
        true
    }

    fn add_style(&mut self, of: &Node, media: &str, text: String, url: Option<Url>) {
        self.styles.extend(url.map(|url| (self.nodes.len(), url)));
        self.nodes.push(Node {
            number: of.number,
            parent: of.parent,
            name: "style".into(),
            attributes: vec![("media".into(), media.into())],
            text,
            image: None,
        });
    }

    fn place_of(&mut self, image: Url) -> usize {
        let next = self.image_places.len();
        *self.image_places.entry(image).or_insert(next)
    }

    /// Fetches the styles and then the images, as many as come in time.
    pub async fn dress(&mut self, visitor: &Visitor) {
        let mut urls: Vec<_> = self.image_places.drain().collect();
        urls.sort_by_key(|(_, place)| *place);
        let (mut styles, mut images) = (Vec::new(), Vec::new());
        for (_, url) in &self.styles {
            styles.push(timeout(PATIENCE, visitor.style(url.clone(), 0)));
        }
        for (url, _) in urls {
            images.push(timeout(PATIENCE, visitor.image(url)));
        }
        let (styles, images) = join(join_all(styles), join_all(images)).await;
        for ((place, _), css) in self.styles.iter().zip(styles) {
            self.nodes[*place].text = css.ok().flatten().unwrap_or_default();
        }
        self.images = images
            .into_iter()
            .map(|image| image.ok().flatten())
            .collect();
    }
}

fn inert_attributes(place: Place) -> Vec<(String, String)> {
    let mut kept = Vec::new();
    for (name, value) in place.attributes() {
        let value = match &*name {
            // So that a link still looks like one, and a drawing finds its own parts.
            "href" if place.name() == "a" => "#".into(),
            "href" if place.name() == "use" && value.starts_with('#') => value.into_owned(),
            name if name.starts_with("on") || name.contains(':') || is_among(name, ACTIVE) => {
                continue;
            }
            "style" => without_references(&value),
            _ => value.into_owned(),
        };
        kept.push((name.into_owned(), value));
    }
    kept
}

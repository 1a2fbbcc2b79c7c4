//! A page's forms, and the state of their controls before anyone has touched them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::html::form_ends;
use super::tags;
use super::tree::{Document, Id};
use super::view::{Node, View};

pub struct Forms {
    pub all: Vec<Arc<Form>>,
    /// For each form and control, which form it is or belongs to, and which control.
    places: OnceLock<HashMap<Id, (usize, Option<usize>)>>,
}

pub struct Form {
    node: Node,
    pub id: Option<String>,
    pub name: Option<String>,
    pub accept_charset: Option<String>,
    pub route: Route,
    /// In document order.
    pub controls: Vec<Control>,
}

/// Where and how to submit, as a form says or as a button overrides it.
pub struct Route {
    pub action: Option<String>,
    pub method: Option<String>,
    pub enctype: Option<String>,
}

pub struct Control {
    node: Node,
    /// Empty if it has none.
    pub name: String,
    pub disabled: bool,
    pub is_password: bool,
    /// A user's name could be typed into it.
    pub is_text: bool,
    /// The name under which the direction of its text is sent.
    pub dirname: Option<(String, &'static str)>,
    pub kind: Kind,
}

pub enum Kind {
    /// A field or a select, with all that it would send.
    Values(Vec<String>),
    Choice {
        value: String,
        checked: bool,
        radio: bool,
    },
    File,
    /// A hidden `_charset_`.
    Charset,
    Submit(Button),
}

pub struct Button {
    pub id: Option<String>,
    pub value: String,
    pub label: String,
    pub is_image: bool,
    pub route: Route,
}

/// What an element's ancestors mean for a control.
#[derive(Clone, Copy)]
struct Scope {
    end: Id,
    form: Option<usize>,
    disabled: bool,
}

impl Document {
    pub(super) fn read_forms(&self, source: &str) -> Forms {
        let view = self.view(self.root(), self.revision());
        let (mut forms, mut controls) = (Vec::new(), Vec::new());
        let mut ids: HashMap<Cow<'_, str>, Option<usize>> = HashMap::default();
        let mut scopes: Vec<Scope> = Vec::new();
        // The first legend of a disabled fieldset, and whether what is around the set is disabled.
        let mut legends: HashMap<Id, bool> = HashMap::default();
        let mut skip_to = 0;
        for id in (0..self.len()).filter(|&id| view.is_visible_element(id)) {
            if id < skip_to {
                continue;
            }
            while scopes.pop_if(|scope| scope.end <= id).is_some() {}
            let mut scope = Scope {
                end: self.end(id),
                form: scopes.last().and_then(|scope| scope.form),
                disabled: scopes.last().is_some_and(|scope| scope.disabled),
            };
            let name = view.tag_name(id);
            if let Some(own) = view.attribute(Node::new(id), "id") {
                let form = (name == "form").then_some(forms.len());
                ids.entry(own).or_insert(form);
            }
            match name {
                "template" | "datalist" => skip_to = scope.end,
                "form" => {
                    scope.form = Some(forms.len());
                    forms.push(view.form(id));
                }
                "fieldset" if view.flag(id, "disabled") => {
                    let first = Some(id + 1).filter(|&child| child < scope.end);
                    let legend = std::iter::successors(first, |&child| self.next_sibling(child))
                        .find(|&child| self.tag(child) == tags::LEGEND);
                    legends.extend(legend.map(|legend| (legend, scope.disabled)));
                    scope.disabled = true;
                }
                "legend" => scope.disabled = legends.remove(&id).unwrap_or(scope.disabled),
                "input" | "button" | "select" | "textarea" => {
                    controls.extend(view.control(id, scope.disabled).map(|it| (it, scope.form)));
                }
                _ => {}
            }
            scopes.push(scope);
        }
        // The parser gives a control to the last form begun and not yet ended by a tag, even if a
        // table or a stray end tag has already closed that element.
        let position = |node: Node| self.span(node.id()).start;
        let mut tags: Vec<_> = (forms.iter().enumerate())
            .map(|(index, form)| (position(form.node), Some(index)))
            .collect();
        if !forms.is_empty() && !self.is_xml() {
            tags.extend(form_ends(source).into_iter().map(|at| (at, None)));
        }
        tags.sort_unstable();
        for (control, around) in controls {
            let before = &tags[..tags.partition_point(|tag| tag.0 < position(control.node))];
            let owner = match view.attribute(control.node, "form") {
                Some(named) => ids.get(&named).copied().flatten(),
                None if self.is_xml() => around,
                None => before.last().and_then(|tag| tag.1).or(around),
            };
            if let Some(owner) = owner {
                forms[owner].controls.push(control);
            }
        }
        forms.iter_mut().for_each(Form::settle_radios);
        Forms {
            all: forms.into_iter().map(Arc::new).collect(),
            places: OnceLock::new(),
        }
    }

    /// Which of `forms` the node is, belongs to or lies in; and which control of it, if it is one.
    pub fn form_of(
        &self,
        forms: &Forms,
        nodes: impl IntoIterator<Item = Node>,
    ) -> Option<(usize, Option<usize>)> {
        let places = forms.places.get_or_init(|| {
            let mut places = HashMap::default();
            for (index, form) in forms.all.iter().enumerate() {
                places.insert(form.node.id(), (index, None));
                let controls = form.controls.iter().enumerate();
                places.extend(controls.map(|(at, it)| (it.node.id(), (index, Some(at)))));
            }
            places
        });
        let up = |&id: &Id| (id > 0).then(|| self.parent(id));
        (nodes.into_iter())
            .flat_map(|node| std::iter::successors(Some(node.id()), up))
            .find_map(|id| places.get(&id).copied())
    }
}

impl Form {
    /// Of the checked radio buttons that share a name, the last stays checked.
    fn settle_radios(&mut self) {
        let mut seen = HashSet::default();
        for Control { name, kind, .. } in self.controls.iter_mut().rev() {
            if let Kind::Choice { checked, radio, .. } = kind
                && *radio
            {
                *checked = *checked && seen.insert(&*name);
            }
        }
    }
}

impl<'d> View<'d> {
    fn is_visible_element(&self, id: Id) -> bool {
        tags::is_element(self.doc.tag(id)) && self.sees(id)
    }

    fn tag_name(&self, id: Id) -> &'d str {
        self.doc.names.name(self.doc.tag(id))
    }

    fn flag(&self, id: Id, name: &str) -> bool {
        self.attr(id, name).is_some()
    }

    fn owned(&self, id: Id, name: &str) -> Option<String> {
        self.attribute(Node::new(id), name).map(Cow::into_owned)
    }

    fn label(&self, id: Id) -> String {
        let text = self.string(Node::new(id));
        text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn route(&self, id: Id, [action, method, enctype]: [&str; 3]) -> Route {
        let keyword = |name| self.owned(id, name).map(|text| text.to_ascii_lowercase());
        Route {
            action: self.owned(id, action),
            method: keyword(method),
            enctype: keyword(enctype),
        }
    }

    fn form(&self, id: Id) -> Form {
        Form {
            node: Node::new(id),
            id: self.owned(id, "id"),
            name: self.owned(id, "name"),
            accept_charset: self.owned(id, "accept-charset"),
            route: self.route(id, ["action", "method", "enctype"]),
            controls: Vec::new(),
        }
    }

    fn control(&self, id: Id, in_disabled_set: bool) -> Option<Control> {
        let name = self.owned(id, "name").unwrap_or_default();
        let kind = self.owned(id, "type").unwrap_or_default();
        let (kind, value) = (kind.to_ascii_lowercase(), self.owned(id, "value"));
        let is_password = kind == "password";
        let is_text = self.tag_name(id) == "input"
            && ["", "text", "email", "tel", "number"].contains(&&*kind);
        let kind = match (self.tag_name(id), kind.as_str()) {
            ("select", _) => Kind::Values(self.selected(id)),
            ("textarea", _) => Kind::Values(vec![self.string(Node::new(id)).into_owned()]),
            (_, "reset" | "button") => return None,
            (tag @ "button", _) | (tag, "submit" | "image") => Kind::Submit(Button {
                id: self.owned(id, "id"),
                value: value.unwrap_or_default(),
                label: self.label(id),
                is_image: tag == "input" && kind == "image",
                route: self.route(id, ["formaction", "formmethod", "formenctype"]),
            }),
            (_, "checkbox" | "radio") => Kind::Choice {
                value: value.unwrap_or("on".into()),
                checked: self.flag(id, "checked"),
                radio: kind == "radio",
            },
            (_, "file") => Kind::File,
            (_, "hidden") if name.eq_ignore_ascii_case("_charset_") => Kind::Charset,
            (_, kind) => Kind::Values(vec![self.sanitized(id, kind, value.unwrap_or_default())]),
        };
        let direction = || {
            let up = |&id: &Id| Some(self.doc.parent(id)).filter(|&parent| parent > 0);
            let stated = std::iter::successors(Some(id), up).find_map(|id| self.owned(id, "dir"));
            match stated.is_some_and(|dir| dir.eq_ignore_ascii_case("rtl")) {
                true => "rtl",
                false => "ltr",
            }
        };
        let dirname = self.owned(id, "dirname").filter(|name| !name.is_empty());
        Some(Control {
            node: Node::new(id),
            name,
            disabled: in_disabled_set || self.flag(id, "disabled"),
            is_password,
            is_text,
            dirname: dirname.map(|name| (name, direction())),
            kind,
        })
    }

    /// The value that an `input` of this type has, given its `value` attribute.
    fn sanitized(&self, id: Id, kind: &str, value: String) -> String {
        let number = |text: &str| text.parse::<f64>().ok().filter(|it| it.is_finite());
        let bound = |name, default| {
            (self.owned(id, name))
                .and_then(|it| number(&it))
                .unwrap_or(default)
        };
        match kind {
            "hidden" => value,
            "url" | "email" => value.replace(['\r', '\n'], "").trim_ascii().to_owned(),
            "number" if number(&value).is_none() => String::new(),
            "color" if value.is_empty() => "#000000".into(),
            "color" => value.to_ascii_lowercase(),
            "range" => {
                let (min, step) = (bound("min", 0.0), bound("step", 1.0));
                let max = bound("max", 100.0).max(min);
                let step = if step > 0.0 { step } else { 1.0 };
                let middle = min + ((max - min) / 2.0 / step).round() * step;
                number(&value).unwrap_or(middle).clamp(min, max).to_string()
            }
            _ => value.replace(['\r', '\n'], ""),
        }
    }

    fn selected(&self, select: Id) -> Vec<String> {
        let doc = self.doc;
        let options = (select + 1..doc.end(select))
            .filter(|&id| self.is_visible_element(id) && self.tag_name(id) == "option");
        let enabled = |&id: &Id| {
            let group = Some(doc.parent(id)).filter(|&up| self.tag_name(up) == "optgroup");
            !self.flag(id, "disabled") && !group.is_some_and(|up| self.flag(up, "disabled"))
        };
        let mut chosen: Vec<Id> =
            (options.clone().filter(|&id| self.flag(id, "selected"))).collect();
        if !self.flag(select, "multiple") {
            let size = self.owned(select, "size");
            let is_list = size.is_some_and(|size| size.trim().parse().is_ok_and(|n: u32| n > 1));
            let first = || options.clone().find(enabled).filter(|_| !is_list);
            chosen = Vec::from_iter(chosen.pop().or_else(first));
        }
        let value = |id| self.owned(id, "value").unwrap_or_else(|| self.label(id));
        chosen.into_iter().filter(enabled).map(value).collect()
    }
}

//! Finds a request's route in [`ROUTES`].
//!
//! The path is split here, before any decoding, because an id may hold an encoded slash and must be
//! decoded exactly once.

use std::borrow::Cow;

use actix_web::http::{Method, StatusCode};
use like_wire::{ROUTES, Route};

use super::{Refusal, query::decode};

const MAX_SEGMENTS: usize = 6;
/// What a template may leave open, in the order of [`Path`]'s values.
const VARIABLES: [&str; 5] = ["kind", "item", "action", "user", "id"];

/// What stands in a request's path for its template's variables, still percent-encoded.
#[derive(Clone, Copy, Default)]
pub struct Path<'a>([&'a str; VARIABLES.len()]);

type Decoded<'a> = Result<Cow<'a, str>, Refusal>;

impl<'a> Path<'a> {
    pub fn kind(&self) -> Decoded<'a> {
        self.decoded(0)
    }

    pub fn item(&self) -> Decoded<'a> {
        self.decoded(1)
    }

    pub fn action(&self) -> Decoded<'a> {
        self.decoded(2)
    }

    pub fn user(&self) -> Decoded<'a> {
        self.decoded(3)
    }

    pub fn id(&self) -> Decoded<'a> {
        self.decoded(4)
    }

    fn decoded(&self, variable: usize) -> Decoded<'a> {
        decode(VARIABLES[variable], self.0[variable])
    }
}

/// A route with its template taken apart. Each part has the place of its segment.
struct Pattern {
    route: &'static Route,
    literals: Vec<(usize, &'static str)>,
    variables: Vec<(usize, usize)>,
}

impl Pattern {
    fn new(route: &'static Route) -> Self {
        let (mut literals, mut variables) = (Vec::new(), Vec::new());
        for (place, segment) in route.path.split('/').skip(1).enumerate() {
            let name = segment.strip_prefix('{').and_then(|s| s.strip_suffix('}'));
            match VARIABLES.iter().position(|known| Some(*known) == name) {
                Some(variable) => variables.push((place, variable)),
                None => literals.push((place, segment)),
            }
        }
        Self {
            route,
            literals,
            variables,
        }
    }
}

pub struct Router {
    /// By their number of segments. A path that is too long for any route has the last place.
    patterns: [Vec<Pattern>; MAX_SEGMENTS + 2],
}

impl Router {
    pub fn new(is_served: impl Fn(&Route) -> bool) -> Self {
        let mut patterns: [Vec<Pattern>; MAX_SEGMENTS + 2] = Default::default();
        for route in ROUTES.iter().filter(|route| is_served(route)) {
            let pattern = Pattern::new(route);
            patterns[pattern.literals.len() + pattern.variables.len()].push(pattern);
        }
        Self { patterns }
    }

    pub fn find<'a>(
        &self,
        method: &Method,
        path: &'a str,
    ) -> Result<(&'static Route, Path<'a>), Refusal> {
        let mut segments = [""; MAX_SEGMENTS + 1];
        let mut length = 0;
        for (slot, segment) in segments.iter_mut().zip(path.split('/').skip(1)) {
            (*slot, length) = (segment, length + 1);
        }
        let method = if method == Method::HEAD {
            "GET"
        } else {
            method.as_str()
        };
        let fits = |pattern: &&Pattern| {
            (pattern.literals.iter()).all(|&(place, literal)| segments[place] == literal)
        };
        let patterns = self.patterns[length].iter();
        let takes = |pattern: &&Pattern| pattern.route.method == method;
        if let Some(pattern) = patterns.clone().filter(takes).find(fits) {
            let mut path = Path::default();
            for &(place, variable) in &pattern.variables {
                path.0[variable] = segments[place];
            }
            return Ok((pattern.route, path));
        }
        let methods: Vec<_> = patterns.filter(fits).map(|p| p.route.method).collect();
        Err(match methods[..] {
            [] => Refusal::new(
                StatusCode::NOT_FOUND,
                "there is no such route; a slash in an id must be written %2F",
            ),
            _ => Refusal::method(&methods.join(", ")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_is_found_with_its_variables_and_none_hides_another() {
        let router = Router::new(|_| true);
        for route in ROUTES {
            let path = route.path.replace('{', "a%2F").replace('}', "");
            let (found, values) = router.find(&route.method.parse().unwrap(), &path).unwrap();
            assert_eq!((found.method, found.path), (route.method, route.path));
            let getters = [Path::kind, Path::item, Path::action, Path::user, Path::id];
            for (name, get) in VARIABLES.iter().zip(getters) {
                let is_named = route.path.contains(&format!("{{{name}}}"));
                let expected = if is_named {
                    format!("a/{name}")
                } else {
                    String::new()
                };
                assert_eq!(get(&values).unwrap(), expected, "{}", route.path);
            }
        }
    }
}

//! The arguments of a tool call that its annotations mirror into headers.

use std::borrow::Cow;

use super::annotations::Annotation;
use super::error::RpcError;
use super::json::{Json, Repeated};
use super::jsonrpc::Request;

/// What the header for one annotation must say.
#[derive(Debug, Default)]
pub struct Argument<'a> {
    /// `None` where the header must be absent: for null, objects, arrays and what is not there.
    pub text: Option<Cow<'a, str>>,
    /// Set where the header may spell the same integer in another way.
    pub integer: Option<f64>,
}

/// The argument for each annotation, in their order.
pub fn annotated<'a>(
    request: &Request<'a>,
    annotations: &[Annotation],
) -> Result<impl Iterator<Item = Result<Argument<'a>, RpcError>>, RpcError> {
    let mut values = vec![None; annotations.len()];
    if let Some(arguments) = arguments_of(request)? {
        let paths = annotations.iter().map(|annotation| annotation.path.as_slice());
        let mut searches: Vec<Search<'_, 'a>> = paths.zip(&mut values).collect();
        searches.sort_by_key(|(path, _)| *path);
        find(arguments, &mut searches, 0)?;
    }
    Ok(values.into_iter().map(|value| value.map_or(Ok(Argument::default()), argument)))
}

fn arguments_of<'a>(request: &Request<'a>) -> Result<Option<Json<'a>>, RpcError> {
    match request.params.map_or(Ok([None]), |params| params.deciding(["arguments"]))? {
        [Some(arguments)] if !arguments.is_object() && !arguments.is_null() => {
            Err(RpcError::invalid_params("params.arguments must be an object"))
        }
        [arguments] => Ok(arguments),
    }
}

/// An annotation's path, and where the value that it leads to is put.
type Search<'s, 'a> = (&'s [String], &'s mut Option<Json<'a>>);

/// Follows each path on from `value`, to which its first `depth` keys lead. The searches are sorted
/// by path, so that an object is walked once however many annotations lead through it.
fn find<'a>(
    value: Json<'a>,
    searches: &mut [Search<'_, 'a>],
    depth: usize,
) -> Result<(), Repeated> {
    let mut branches = Vec::new();
    for branch in searches.chunk_by_mut(|(one, _), (other, _)| one.get(depth) == other.get(depth)) {
        match branch.first().and_then(|&(path, _)| path.get(depth)) {
            Some(key) => branches.push((key.as_str(), Some(branch))),
            None => branch.iter_mut().for_each(|(_, found)| **found = Some(value)),
        }
    }
    for member in value.members() {
        let key = member.key.to_cow();
        if let Ok(position) = branches.binary_search_by_key(&&*key, |(key, _)| key) {
            let unvisited = branches.get_mut(position).and_then(|(_, branch)| branch.take());
            find(member.value, unvisited.ok_or_else(|| Repeated(key.into_owned()))?, depth + 1)?;
        }
    }
    Ok(())
}

fn argument(value: Json<'_>) -> Result<Argument<'_>, RpcError> {
    let lone_surrogate =
        || RpcError::invalid_params("An argument for a header is not valid Unicode");
    let integer = safe_integer(value);
    let text = match integer {
        Some(integer) => Some((integer as i64).to_string().into()),
        None if value.is_string() => Some(value.as_str().ok_or_else(lone_surrogate)?),
        None => (value.is_number() || value.as_bool().is_some()).then(|| value.raw().into()),
    };
    Ok(Argument { text, integer })
}

/// Beyond JavaScript's safe range, different integers round to the same value.
fn safe_integer(argument: Json<'_>) -> Option<f64> {
    const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
    argument.as_f64().filter(|number| number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER)
}

//! The arguments of a tool call that its annotations mirror into headers.

use std::borrow::Cow;

use super::annotations::{Annotation, MAX_PATH_BYTES};
use super::error::RpcError;
use super::json::{DECODING_ROOM, Json, Repeated};
use super::jsonrpc::Request;

/// What the header for one annotation must say.
#[derive(Debug, Default)]
pub struct Argument<'a> {
    /// `None` where the header must be absent: for null, objects, arrays and what is not there.
    pub text: Option<Cow<'a, str>>,
    /// Set where the header may spell the same integer in another way.
    pub integer: Option<f64>,
}

/// The argument for each annotation, in their order. No object is walked twice.
pub fn annotated<'a>(
    request: &Request<'a>,
    annotations: &[Annotation],
) -> Result<impl Iterator<Item = Result<Argument<'a>, RpcError>>, RpcError> {
    let value = arguments_of(request)?;
    let mut searches = Vec::with_capacity(annotations.len());
    for (number, Annotation { path, .. }) in annotations.iter().enumerate() {
        searches.push(Search { number, path, hash: 0, value, repeated: None, integer: None });
    }
    follow(&mut searches);
    searches.sort_unstable_by_key(|search| search.number);
    Ok(searches.into_iter().map(|search| match search {
        Search { repeated: Some(key), .. } => Err(Repeated(key.to_owned()).into()),
        Search { value: Some(value), integer, .. } => argument(value, integer),
        _ => Ok(Argument::default()),
    }))
}

fn arguments_of<'a>(request: &Request<'a>) -> Result<Option<Json<'a>>, RpcError> {
    match request.params.map_or(Ok([None]), |params| params.deciding(["arguments"]))? {
        [Some(arguments)] if !arguments.is_object() && !arguments.is_null() => {
            Err(RpcError::invalid_params("params.arguments must be an object"))
        }
        [arguments] => Ok(arguments),
    }
}

/// The state of the search for one annotation's argument.
struct Search<'s, 'a> {
    number: usize,
    /// What is left of the path, and the hash of its first key.
    path: &'s [String],
    hash: u64,
    /// Where the path has led so far.
    value: Option<Json<'a>>,
    repeated: Option<&'s str>,
    integer: Option<f64>,
}

impl<'s> Search<'s, '_> {
    fn key(&self) -> Option<&'s str> {
        self.path.first().map(String::as_str)
    }

    /// Searches are sorted, so that keys chosen to collide cost no more than a binary search.
    #[inline(always)]
    fn order(&self) -> (u64, Option<&'s [u8]>) {
        (self.hash, self.path.first().map(String::as_bytes))
    }
}

/// Follows the rest of each search's path. All of `searches` must have reached the same value.
fn follow(searches: &mut [Search<'_, '_>]) {
    let Some(value) = searches.first().and_then(|search| search.value) else { return };
    let mut integer = None;
    for search in searches.iter_mut() {
        match search.key() {
            Some(key) => (search.hash, search.value) = (hash(key.as_bytes()), None),
            None => search.integer = *integer.get_or_insert_with(|| safe_integer(value)),
        }
    }
    if searches.iter().all(|search| search.path.is_empty()) {
        return;
    }
    searches.sort_unstable_by_key(Search::order);
    find_keys(value, searches);
    for branch in searches.chunk_by_mut(|a, b| a.key() == b.key()) {
        let [Search { path: [_, ..], value, repeated, .. }, ..] = *branch else { continue };
        for search in branch.iter_mut() {
            search.path = search.path.get(1..).unwrap_or_default();
            (search.value, search.repeated) = (value.filter(|_| repeated.is_none()), repeated);
        }
        follow(branch);
    }
}

/// Looks up each search's next key in `object`. `searches` is sorted, and where several want the
/// same key only the first is given the result.
fn find_keys<'a>(object: Json<'a>, searches: &mut [Search<'_, 'a>]) {
    // A bit set of the wanted hashes rules out most keys without a binary search.
    let mut wanted = [0_u64; 64];
    let place = |hash: u64| ((hash >> 58) as usize, 1 << (hash >> 52 & 63));
    for (word, bit) in searches.iter().map(|search| place(search.hash)) {
        if let Some(word) = wanted.get_mut(word) {
            *word |= bit;
        }
    }
    let mut buffer = [0; MAX_PATH_BYTES + DECODING_ROOM];
    for member in object.members() {
        let key = member.key.bytes(&mut buffer);
        if key.len() > MAX_PATH_BYTES {
            continue;
        }
        let order = (hash(key), Some(key));
        let (word, bit) = place(order.0);
        if wanted.get(word).is_some_and(|word| word & bit != 0)
            && let first = searches.partition_point(|search| search.order() < order)
            && let Some(search) = searches.get_mut(first).filter(|search| search.order() == order)
            && search.value.replace(member.value).is_some()
        {
            search.repeated = search.key();
        }
    }
}

#[inline(always)]
fn hash(key: &[u8]) -> u64 {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let half = |half: &[u8; 4]| u64::from(u32::from_le_bytes(*half));
    let last = match (key.last_chunk(), key.first_chunk(), key.last_chunk()) {
        (Some(word), ..) => u64::from_le_bytes(*word),
        (_, Some(first), Some(last)) => half(first) << 32 | half(last),
        _ => key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    key.as_chunks().0.iter().fold(mix(0, last), |hash, word| mix(hash, u64::from_le_bytes(*word)))
}

fn argument(value: Json<'_>, integer: Option<f64>) -> Result<Argument<'_>, RpcError> {
    let lone_surrogate =
        || RpcError::invalid_params("An argument for a header is not valid Unicode");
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

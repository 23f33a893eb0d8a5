//! The bridge does no harm to peers that work without it, and stays on the operator's route.

mod authorization;
mod callouts;
mod fixtures;
mod losses;
mod principals;
mod probes;
mod redirects;
mod replicas;
mod retries;
mod rewrites;
mod translate;

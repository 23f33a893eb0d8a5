//! What an operator deploys: manifests, the image and paired mode's wiring. None of it depends on `BRIDGE_MODE`.

mod admin;
mod control_planes;
mod image;
mod lua_helper;
mod manifests;
mod pairing;
mod safeguards;
mod two_pairs;

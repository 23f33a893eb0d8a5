//! The Helm chart without a cluster: what it renders, what it refuses, and the files made from it.

#[path = "../deployment/control_planes.rs"]
mod control_planes;
mod generated;
mod in_envoy;
mod mesh_faults;
mod second_hop;
mod values;

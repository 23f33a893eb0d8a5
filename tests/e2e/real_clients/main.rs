//! What is too slow for `make test`: tasks with every SDK release, a real browser, and applications.

mod applications;
mod browser;
mod tasks;

//! The services as their users meet them: real processes on real servers. Run with `make test`.

mod access;
mod agreement;
mod bad_input;
mod client;
mod columns;
mod configuration;
mod crowd;
mod examples;
mod feeds;
mod ids;
mod interactions;
mod keys;
mod lifecycle;
mod likectl;
mod likectl_migrate;
mod likectl_repair;
mod likectl_tail;
mod likectl_verify;
mod lists;
mod outages;
mod residency;
mod restart;
mod status;
mod switches;
mod toggles;
mod topologies;

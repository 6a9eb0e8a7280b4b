//! Seeded random use of the service, held against models.

mod model;
mod races;
mod views;
mod walk;

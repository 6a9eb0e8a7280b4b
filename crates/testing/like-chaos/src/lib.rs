//! The fault suite. Seeded clients write and read through two instances while one part after
//! another is killed, paused, cut off or wiped. A checker then holds all that they saw against the
//! service's promises.
//!
//! A run is a series of rounds: traffic, one fault, its repair, and a calm. For the calm the
//! clients are held until both instances are settled and healthy, and the ledger, the column and
//! the `.count` events are read.
//!
//! Plain likes go to posts. Groups, tallies, timed writes, a cap and jobs go to stories. Notes show
//! whether a caller's total and list have its own writes.

mod audit;
mod caller;
mod check;
mod clients;
mod fault;
mod history;
mod inject;
mod large_sets;
mod lookout;
mod notes;
mod plan;
mod recorder;
mod report;
mod rig;
mod run;
mod schema;
mod stories;
mod watch;

pub use fault::{Fault, NodeFault, Part, Promotion};
pub use plan::Plan;
pub use report::Report;
pub use run::run;

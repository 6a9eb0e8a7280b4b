//! The tables that are read and written through sea-orm. The migrations describe their columns.

pub mod action;
pub mod blocked_user;
pub mod cap_check;
pub mod column_sweep;
pub mod import;
pub mod import_page;
pub mod job;
pub mod job_lease;
pub mod partition;
pub mod set_aside;
pub mod setting;
pub mod sink;
pub mod user_total;
